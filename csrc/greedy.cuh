// Implements NMS and top-k selection. All threads of a block run each one together.
#pragma once

#include "boxes.cuh"

constexpr int kWarp = 32;
constexpr unsigned kWholeWarp = 0xffffffffu;

__device__ bool overlaps(float4 a, float4 b, float threshold) {
  const Overlap areas(a, b);
  return areas.shared > 0 && areas.shared / areas.either > threshold;
}

// Runs NMS on boxes in order of falling score. On entry `keep` marks the candidates,
// on return the survivors.
//
// It goes in tiles of 32. A warp compares one box with the survivors of the earlier tiles and with
// the better boxes of its own; then the first warp resolves the tile, by operations on bits alone.
__device__ void suppress(const float4* boxes, bool* keep, int count, float threshold) {
  __shared__ unsigned rivals[kWarp];  // A box that is suppressed already lists itself.
  const int lane = threadIdx.x % kWarp;
  __syncthreads();
  for (int start = 0; start < count; start += kWarp) {
    for (int place = threadIdx.x / kWarp; place < kWarp; place += blockDim.x / kWarp) {
      bool fallen = start + place >= count || !keep[start + place], struck = false;
      if (!fallen) {
        const float4 box = boxes[start + place];
        for (int better = lane; better < start; better += kWarp) {
          fallen |= keep[better] && overlaps(boxes[better], box, threshold);
        }
        struck = lane < place && overlaps(boxes[start + lane], box, threshold);
      }
      const unsigned own = __ballot_sync(kWholeWarp, fallen) ? 1u << place : 0;
      const unsigned others = __ballot_sync(kWholeWarp, struck);
      if (lane == 0) rivals[place] = own | others;
    }
    __syncthreads();
    if (threadIdx.x < kWarp) {
      unsigned alive = kWholeWarp;
#pragma unroll
      for (int place = 0; place < kWarp; ++place) {
        if (rivals[place] & alive) alive &= ~(1u << place);
      }
      if (start + lane < count) keep[start + lane] = alive >> lane & 1;
    }
    __syncthreads();
  }
}

constexpr int kMostWanted = 1024;  // as in mmvis/ops/detect.py
constexpr int kSlack = 128, kDigits = 256;

// A score's bits above its index's, so that keys sort as scores do, and the first of a tie wins.
using Key = unsigned long long;

template <typename Visit>
__device__ void for_each_key(const float* scores, int count, float floor, Visit visit) {
  constexpr int kAtOnce = 8;  // so that the reads wait for memory together
  for (int first = threadIdx.x; first < count; first += kAtOnce * blockDim.x) {
    float some[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int index = first + i * blockDim.x;
      some[i] = index < count ? scores[index] : floor;
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const unsigned bits = __float_as_uint(some[i]), index = first + i * blockDim.x;
      if (some[i] > floor) visit(Key(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | ~index);
    }
  }
}

// Fills `order` with the indices of the best `wanted` scores above `floor`, best first. Returns how
// many there are, or some number above `wanted` if any were left out.
//
// Histograms of one byte after another narrow down the least key until few enough reach it. Each of
// those then counts the higher keys. The block needs at least kDigits threads.
__device__ int rank_best(const float* scores, int count, float floor, int wanted, int* order) {
  __shared__ Key keys[kMostWanted + kSlack];
  __shared__ int histogram[kDigits], found, chosen_digit, chosen_above, chosen_reach;
  Key least = 0;
  if (threadIdx.x == 0) found = 0;
  __syncthreads();
  for (int shift = 56, above = 0, reach = count; reach > wanted + kSlack; shift -= 8) {
    const int digit = threadIdx.x;
    if (digit < kDigits) histogram[digit] = 0;
    __syncthreads();
    for_each_key(scores, count, floor, [&](Key key) {
      if ((key ^ least) >> shift < kDigits) atomicAdd(histogram + (key >> shift) % kDigits, 1);
    });
    __syncthreads();
    if (digit < kDigits) {
#pragma unroll 16
      for (int other = 0; other < kDigits; ++other) above += other > digit ? histogram[other] : 0;
      reach = above + histogram[digit];
      if (above <= wanted && (reach > wanted || digit == 0)) {
        chosen_digit = digit, chosen_above = above, chosen_reach = reach;
      }
    }
    __syncthreads();
    least |= Key(chosen_digit) << shift, above = chosen_above, reach = chosen_reach;
  }
  for_each_key(scores, count, floor, [&](Key key) {
    if (key >= least) keys[atomicAdd(&found, 1)] = key;
  });
  __syncthreads();
  const int total = found;
  for (int i = threadIdx.x; i < total; i += blockDim.x) {
    const Key key = keys[i];
    int rank = 0;
#pragma unroll 8
    for (int other = 0; other < total; ++other) rank += keys[other] > key;
    if (rank < wanted) order[rank] = ~unsigned(key);
  }
  __syncthreads();
  return total;
}
