// Greedy non-maximum suppression of many independent groups of boxes in one launch.
//
// A block takes one group, whose boxes are in order of falling score, and walks it in tiles of 32.
// The first warp settles a tile among itself; then all threads strike the later boxes that the
// tile's survivors overlap. The scan never leaves the device.

constexpr int kTile = 32;
constexpr unsigned kWholeWarp = 0xffffffffu;

// Boxes are (x1, y1, x2, y2) in the fields (x, y, z, w).
__device__ bool overlaps(float4 a, float4 b, float threshold) {
  const float width = fmaxf(fminf(a.z, b.z) - fmaxf(a.x, b.x), 0.f);
  const float height = fmaxf(fminf(a.w, b.w) - fmaxf(a.y, b.y), 0.f);
  // __fmul_rn keeps the products from fusing with the sums, so that this rounds as a CPU does.
  const float shared = __fmul_rn(width, height);
  const float areas = __fmul_rn(a.z - a.x, a.w - a.y) + __fmul_rn(b.z - b.x, b.w - b.y);
  return shared / (areas - shared) > threshold;
}

// boxes, keep: [groups, count]. On entry `keep` marks the candidates, on return the survivors.
extern "C" __global__ void nms(const float4* boxes, bool* keep, int count, float threshold) {
  __shared__ float4 tile[kTile];
  __shared__ unsigned survivors;
  boxes += (long long)blockIdx.x * count;
  keep += (long long)blockIdx.x * count;

  for (int start = 0; start < count; start += kTile) {
    if (threadIdx.x < kTile) {
      const int lane = threadIdx.x;
      const bool candidate = start + lane < count && keep[start + lane];
      const float4 box = candidate ? boxes[start + lane] : float4{};
      tile[lane] = box;
      __syncwarp();
      unsigned alive = __ballot_sync(kWholeWarp, candidate);
      for (int better = 0; better < kTile; ++better) {
        if (alive >> better & 1) {
          const bool struck = lane > better && overlaps(tile[better], box, threshold);
          alive &= ~__ballot_sync(kWholeWarp, struck);
        }
      }
      if (candidate) keep[start + lane] = alive >> lane & 1;
      if (lane == 0) survivors = alive;
    }
    __syncthreads();

    for (int later = start + kTile + threadIdx.x; later < count; later += blockDim.x) {
      if (!keep[later]) continue;
      const float4 box = boxes[later];
      for (unsigned rest = survivors; rest; rest &= rest - 1) {
        if (overlaps(tile[__ffs(rest) - 1], box, threshold)) {
          keep[later] = false;
          break;
        }
      }
    }
    __syncthreads();
  }
}
