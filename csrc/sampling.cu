// Matches boxes to the true objects, and gives the random keys by which they are sampled.
//
// blockIdx.y is the image.

#include "boxes.cuh"

constexpr int kThreads = 256;

struct Problem {
  const float4* boxes;   // [images, count], or [count] for all images
  const bool* eligible;  // [images, count]
  const float4* truths;  // [images, objects]
  const bool* present;   // [images, objects]
  float* highest;        // [images, objects]: each object's best IoU with any box
  int count, objects, boxes_step;

  // -1 for a box that is not eligible.
  __device__ float iou(int object, int box) const {
    const Overlap areas(truths[blockIdx.y * objects + object],
                        boxes[(long long)blockIdx.y * boxes_step + box]);
    if (!eligible[(long long)blockIdx.y * count + box]) return -1;
    return areas.shared > 0 ? areas.shared / fmaxf(areas.either, 1e-12f) : 0;
  }
};

// A block takes one object.
extern "C" __global__ void highest_ious(Problem p) {
  const int place = blockIdx.y * p.objects + blockIdx.x;
  if (!p.present[place]) return;
  float best = -1;
#pragma unroll 8
  for (int box = threadIdx.x; box < p.count; box += kThreads) {
    best = fmaxf(best, p.iou(blockIdx.x, box));
  }
  __shared__ float bests[kThreads];
  bests[threadIdx.x] = best;
  for (int half = kThreads / 2; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) bests[threadIdx.x] = best = fmaxf(best, bests[threadIdx.x + half]);
  }
  if (threadIdx.x == 0) p.highest[place] = best;
}

// A thread takes one box. The results are [images, count].
extern "C" __global__ void match_boxes(Problem p, float positive_from, float negative_below,
                                       float claims_from, long long* matched, bool* positive,
                                       bool* negative) {
  const int box = blockIdx.x * kThreads + threadIdx.x;
  if (box >= p.count) return;
  float best = -1;
  int nearest = 0, claimant = -1;
  for (int object = 0; object < p.objects; ++object) {
    const int place = blockIdx.y * p.objects + object;
    if (!p.present[place]) continue;
    const float iou = p.iou(object, box);
    if (iou > best) best = iou, nearest = object;
    if (iou == p.highest[place] && iou >= claims_from) claimant = object;
  }
  const long long place = (long long)blockIdx.y * p.count + box;
  const bool is_positive = best >= positive_from || claimant >= 0;
  matched[place] = claimant >= 0 ? claimant : nearest;
  positive[place] = is_positive;
  negative[place] = p.eligible[place] && best < negative_below && !is_positive;
}

// keys: [images, count], each below 2^29.
extern "C" __global__ void random_keys(const long long* seeds, int* keys, int count) {
  const int index = blockIdx.x * kThreads + threadIdx.x;
  if (index >= count) return;
  constexpr unsigned kBits = (1u << 29) - 1;
  unsigned x = (seeds[blockIdx.y] + index) & kBits;
  for (int round = 0; round < 3; ++round) x = (x ^ x >> 15) * 0x2C1B3C6Du & kBits;
  keys[(long long)blockIdx.y * count + index] = x;
}
