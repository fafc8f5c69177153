// Applies a convolution's bias, a residual and a ReLU in one pass.
//
// Maps are [cells, channels], where the cells run over images, rows and columns.

#include "numbers.cuh"

constexpr int kThreads = 256;

// A thread finishes one pack in place. If `coarse_width` is not 0, the residual is that wide, and
// each of its cells serves 2x2 cells of the map.
template <typename T, typename Real>
__device__ void forward(Pack<T>* map, const Pack<T>* bias, const Pack<T>* residual, int cells,
                        int packs, int coarse_width, int relu) {
  const unsigned index = blockIdx.x * kThreads + threadIdx.x;
  const unsigned cell = index / packs, pack = index % packs;
  if (cell >= cells) return;
  PackSum<T, Real> sum;
  sum.add(1, map[index]);
  if (residual) {
    unsigned source = cell;
    if (coarse_width) {
      const unsigned row = cell / (2 * coarse_width), column = cell % (2 * coarse_width);
      source = row / 2 * coarse_width + column / 2;
    }
    sum.add(1, residual[source * packs + pack]);
  }
  sum.add(1, bias[pack]);
#pragma unroll
  for (int i = 0; i < kPack; ++i) {
    if (relu && sum.sums[i] < 0) sum.sums[i] = 0;  // A NaN stays NaN.
  }
  map[index] = sum.rounded();
}

constexpr int kColumns = 8;  // packs that a block covers: 128 bytes of each cell in half precision
constexpr int kRows = kThreads / kColumns;

// Passes the gradient, plus any `other`, through the ReLU if its `output` is given, and sums it over
// the cells for the bias. blockIdx.y picks the packs; blockIdx.x the cells, and the row of sums.
template <typename T, typename Real>
__device__ void backward(const Pack<T>* __restrict__ gradient, const Pack<T>* __restrict__ other,
                         const Pack<T>* __restrict__ output, Pack<T>* __restrict__ passed,
                         Real* partial_sums, int cells, int packs) {
  const int row = threadIdx.x / kColumns, column = threadIdx.x % kColumns;
  const int pack = blockIdx.y * kColumns + column;
  PackSum<T, Real> sum;
  if (pack < packs) {
#pragma unroll 4
    for (int cell = blockIdx.x * kRows + row; cell < cells; cell += gridDim.x * kRows) {
      const long long index = (long long)cell * packs + pack;
      Pack<T> values = gradient[index];
      if (output) {
        const Pack<T> kept = output[index];
        if (other) {
          PackSum<T, Real> both;
          both.add(1, values);
          both.add(1, other[index]);
          values = both.rounded();
        }
#pragma unroll
        for (int i = 0; i < kPack; ++i) {
          if (Real(kept.values[i]) <= 0) values.values[i] = T{};
        }
        passed[index] = values;
      }
      sum.add(1, values);
    }
  }

  __shared__ Real sums[kRows][kColumns * kPack];
#pragma unroll
  for (int i = 0; i < kPack; ++i) sums[row][column * kPack + i] = sum.sums[i];
  __syncthreads();
  const int channel = blockIdx.y * kColumns * kPack + threadIdx.x;
  if (threadIdx.x < kColumns * kPack && channel < packs * kPack) {
    Real total = 0;
    for (int i = 0; i < kRows; ++i) total += sums[i][threadIdx.x];
    partial_sums[(long long)blockIdx.x * packs * kPack + channel] = total;
  }
}

// Computes the gradient of a coarse residual: each of its cells sums the 2x2 that it served.
template <typename T, typename Real>
__device__ void coarsen(const Pack<T>* fine, Pack<T>* coarse, int cells, int packs, int width) {
  const unsigned index = blockIdx.x * kThreads + threadIdx.x;
  const unsigned cell = index / packs, pack = index % packs;
  if (cell >= cells) return;
  const unsigned corner = cell / width * 4 * width + cell % width * 2;
  PackSum<T, Real> sum;
#pragma unroll
  for (int i = 0; i < 4; ++i) sum.add(1, fine[(corner + i / 2 * 2 * width + i % 2) * packs + pack]);
  coarse[index] = sum.rounded();
}

// Applies the bias, the ReLU and a 3x3 max-pool of stride 2. The first two keep the order of values,
// so they are done after the pooling. A thread makes one pack of the result.
//
// The map comes as [images, rows, columns, 2, 2, channels], with each 2x2 tile's last cell first.
template <typename T, typename Real>
__device__ void pool(const Pack<T>* tiles, const Pack<T>* bias, Pack<T>* pooled, int cells,
                     int packs, int rows, int columns) {
  const unsigned index = blockIdx.x * kThreads + threadIdx.x;
  const int cell = index / packs, pack = index % packs;
  if (cell >= cells) return;
  const int row = cell / columns % rows, column = cell % columns;
  tiles += (long long)(cell / (rows * columns)) * rows * columns * 4 * packs + pack;
  PackSum<T, Real> best;
#pragma unroll
  for (int tap = 0; tap < 9; ++tap) {  // At the border a tap repeats its neighbour.
    const int y = max(2 * row + tap / 3 - 1, 0), x = max(2 * column + tap % 3 - 1, 0);
    const Pack<T> values = tiles[((y / 2 * columns + x / 2) * 4 + 3 - y % 2 * 2 - x % 2) * packs];
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      const Real value = Real(values.values[i]);
      if (tap == 0 || value > best.sums[i] || value != value) best.sums[i] = value;
    }
  }
  best.add(1, bias[pack]);
#pragma unroll
  for (int i = 0; i < kPack; ++i) {
    if (best.sums[i] < 0) best.sums[i] = 0;
  }
  pooled[index] = best.rounded();
}

#define KERNELS(name, T, Real)                                                                  \
  extern "C" __global__ void activate_forward_##name(Pack<T>* map, const Pack<T>* bias,         \
                                                     const Pack<T>* residual, int cells,        \
                                                     int packs, int coarse_width, int relu) {   \
    forward<T, Real>(map, bias, residual, cells, packs, coarse_width, relu);                    \
  }                                                                                             \
  extern "C" __global__ void activate_backward_##name(                                          \
      const Pack<T>* gradient, const Pack<T>* other, const Pack<T>* output, Pack<T>* passed,    \
      Real* partial_sums, int cells, int packs) {                                               \
    backward<T, Real>(gradient, other, output, passed, partial_sums, cells, packs);             \
  }                                                                                             \
  extern "C" __global__ void activate_coarsen_##name(const Pack<T>* fine, Pack<T>* coarse,      \
                                                     int cells, int packs, int width) {         \
    coarsen<T, Real>(fine, coarse, cells, packs, width);                                        \
  }                                                                                             \
  extern "C" __global__ void activate_pool_##name(const Pack<T>* tiles, const Pack<T>* bias,    \
                                                  Pack<T>* pooled, int cells, int packs,        \
                                                  int rows, int columns) {                      \
    pool<T, Real>(tiles, bias, pooled, cells, packs, rows, columns);                            \
  }

FOR_EACH_DTYPE(KERNELS)
