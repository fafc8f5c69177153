// Stretches small soft masks over their boxes and run-length encodes them, with no bitmap between.
//
// A thread walks down one column of one frame and notes each position at which the mask flips.
// A first launch counts the flips of every column; a second, told where each column's flips end
// in the output, writes them.

struct SoftMask {
  const float* values;  // [size, size]
  float4 box;           // (x1, y1, x2, y2) in the fields (x, y, z, w)
  int size;
  float threshold;

  __device__ bool spans(int x) const { return x + 0.5f >= box.x && x + 0.5f < box.z; }

  __device__ float source(int pixel, float from, float to) const {
    return fminf(fmaxf((pixel + 0.5f - from) * (size / (to - from)) - 0.5f, 0.f), size - 1.f);
  }

  __device__ bool covers(int x, int y) const {
    if (!spans(x) || !(y + 0.5f >= box.y && y + 0.5f < box.w)) return false;
    const float u = source(x, box.x, box.z), v = source(y, box.y, box.w);
    const int left = int(u), right = min(left + 1, size - 1);
    const float* above = values + int(v) * size;
    const float* below = values + min(int(v) + 1, size - 1) * size;
    const float top = above[left] + (u - left) * (above[right] - above[left]);
    const float bottom = below[left] + (u - left) * (below[right] - below[left]);
    return top + (v - int(v)) * (bottom - top) > threshold;
  }
};

// masks: [count, size, size]. boxes: [count]. columns: [count, width + 1], where the extra column
// closes a run that reaches the frame's last pixel. Without `edges`, this fills `columns` with
// counts; with it, `columns` holds the running sum of those counts. blockIdx.x is the mask.
extern "C" __global__ void paste(const float* masks, const float4* boxes, int size, float threshold,
                                 int height, int width, long long* columns, long long* edges) {
  const int x = blockIdx.y * blockDim.x + threadIdx.x;
  if (x > width) return;
  const SoftMask mask{masks + (long long)blockIdx.x * size * size, boxes[blockIdx.x], size,
                      threshold};
  const long long column = (long long)blockIdx.x * (width + 1) + x;
  const long long first = edges && column > 0 ? columns[column - 1] : 0;

  int flips = 0;
  bool inside = x > 0 && mask.covers(x - 1, height - 1);
  auto visit = [&](int y) {
    if ((x < width && mask.covers(x, y)) == inside) return;
    if (edges) edges[first + flips] = (long long)x * height + y;
    inside = !inside;
    ++flips;
  };
  visit(0);
  if (mask.spans(x)) {
    const int last = int(fminf(mask.box.w + 1, height - 1));
    for (int y = int(fmaxf(mask.box.y, 1)); y <= last; ++y) visit(y);
  }
  if (!edges) columns[column] = flips;
}
