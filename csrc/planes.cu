// Transposes small maps between [maps, cells, channels] and [maps, channels, cells].

#include "numbers.cuh"

constexpr int kThreads = 256;
constexpr int kMostCells = 64;
constexpr int kPacks = 8;  // that a block takes of each cell

// A block takes some channels of one map, and transposes them in shared memory.
template <typename T>
__device__ void planes(Pack<T>* by_cell, Pack<T>* by_channel, int cells, int packs, int back) {
  __shared__ Pack<T> slab[kPacks * kMostCells];
  T* values = reinterpret_cast<T*>(slab);
  const int first = blockIdx.y * kPacks, width = min(kPacks, packs - first);
  by_cell += (long long)blockIdx.x * cells * packs + first;
  by_channel += ((long long)blockIdx.x * packs + first) * cells;

  if (back) {
    for (int i = threadIdx.x; i < width * cells; i += kThreads) slab[i] = by_channel[i];
    __syncthreads();
  }
  for (int i = threadIdx.x; i < width * cells; i += kThreads) {
    const int cell = i / width, pack = i % width;
    T* column = values + pack * kPack * cells + cell;
    Pack<T> own;
    if (back) {
#pragma unroll
      for (int j = 0; j < kPack; ++j) own.values[j] = column[j * cells];
      by_cell[cell * packs + pack] = own;
    } else {
      own = by_cell[cell * packs + pack];
#pragma unroll
      for (int j = 0; j < kPack; ++j) column[j * cells] = own.values[j];
    }
  }
  if (!back) {
    __syncthreads();
    for (int i = threadIdx.x; i < width * cells; i += kThreads) by_channel[i] = slab[i];
  }
}

#define KERNELS(name, T, Real)                                                             \
  extern "C" __global__ void planes_##name(Pack<T>* by_cell, Pack<T>* by_channel, int cells, \
                                           int packs, int back) {                          \
    planes(by_cell, by_channel, cells, packs, back);                                       \
  }

FOR_EACH_DTYPE(KERNELS)
