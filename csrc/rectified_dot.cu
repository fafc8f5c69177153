// Computes the dot product of relu(x + bias) with a RoI's weights, in each of its cells.
//
// x is [rois, cells, channels], bias [channels] and weights [rois, channels]. blockIdx.x is the RoI.
// Its warps take turns at the cells, and their lanes take the packs of channels.

#include "numbers.cuh"

constexpr int kWarp = 32;
constexpr int kWarps = 16;  // of a RoI
constexpr unsigned kWholeWarp = 0xffffffffu;

__device__ int warp() { return (blockIdx.y * blockDim.x + threadIdx.x) / kWarp; }

// dots: [rois, cells].
template <typename T, typename Real>
__device__ void forward(const Pack<T>* __restrict__ x, const Pack<T>* bias, const Pack<T>* weights,
                        Real* __restrict__ dots, int cells, int packs) {
  const int lane = threadIdx.x % kWarp;
  x += (long long)blockIdx.x * cells * packs;
  dots += (long long)blockIdx.x * cells;
  for (int first = 0; first < packs; first += kWarp) {
    const int pack = min(first + lane, packs - 1);
    const Pack<T> shift = bias[pack], weight = weights[blockIdx.x * packs + pack];
#pragma unroll 4
    for (int cell = warp(); cell < cells; cell += kWarps) {
      const Pack<T> values = x[cell * packs + pack];
      Real dot = 0;
#pragma unroll
      for (int i = 0; i < kPack; ++i) {
        const Real value = Real(values.values[i]) + Real(shift.values[i]);
        dot += (value < 0 ? 0 : value) * Real(weight.values[i]);
      }
      if (first + lane >= packs) dot = 0;
      for (int step = kWarp / 2; step; step /= 2) dot += __shfl_xor_sync(kWholeWarp, dot, step);
      if (lane == 0) dots[cell] = first ? dots[cell] + dot : dot;
    }
  }
}

// sums: [rois, kWarps, 2, channels], each warp's part of the bias's and the weights' gradients.
template <typename T, typename Real>
__device__ void backward(const Pack<T>* __restrict__ x, const Pack<T>* bias, const Pack<T>* weights,
                         const Real* __restrict__ d_dots, Pack<T>* __restrict__ d_x,
                         Pack<Real>* sums, int cells, int packs) {
  const long long start = (long long)blockIdx.x * cells;
  sums += ((long long)blockIdx.x * kWarps + warp()) * 2 * packs;
  for (int pack = threadIdx.x % kWarp; pack < packs; pack += kWarp) {
    const Pack<T> shift = bias[pack], weight = weights[blockIdx.x * packs + pack];
    Pack<Real> d_bias = {}, d_weight = {};
#pragma unroll 4
    for (int cell = warp(); cell < cells; cell += kWarps) {
      const Real gradient = d_dots[start + cell];
      Pack<T> values = x[(start + cell) * packs + pack];
#pragma unroll
      for (int i = 0; i < kPack; ++i) {
        const Real value = Real(values.values[i]) + Real(shift.values[i]);
        const Real passed = value <= 0 ? 0 : gradient;
        d_weight.values[i] += passed * value;
        d_bias.values[i] += passed * Real(weight.values[i]);
        values.values[i] = T(passed * Real(weight.values[i]));
      }
      d_x[(start + cell) * packs + pack] = values;
    }
    sums[pack] = d_bias;
    sums[packs + pack] = d_weight;
  }
}

#define KERNELS(name, T, Real)                                                            \
  extern "C" __global__ void rectified_dot_forward_##name(                                \
      const Pack<T>* x, const Pack<T>* bias, const Pack<T>* weights, Real* dots,          \
      int cells, int packs) {                                                             \
    forward(x, bias, weights, dots, cells, packs);                                        \
  }                                                                                       \
  extern "C" __global__ void rectified_dot_backward_##name(                               \
      const Pack<T>* x, const Pack<T>* bias, const Pack<T>* weights, const Real* d_dots,  \
      Pack<T>* d_x, Pack<Real>* sums, int cells, int packs) {                             \
    backward(x, bias, weights, d_dots, d_x, sums, cells, packs);                          \
  }

FOR_EACH_DTYPE(KERNELS)
