// Runs greedy non-maximum suppression of many independent groups of boxes in one launch.

#include "greedy.cuh"

// boxes, keep: [groups, count]. A block takes one group.
extern "C" __global__ void nms(const float4* boxes, bool* keep, int count, float threshold) {
  const long long first = (long long)blockIdx.x * count;
  suppress(boxes + first, keep + first, count, threshold);
}
