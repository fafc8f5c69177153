// Folds a batch norm with fixed statistics into its convolution, and casts the result:
//     folded = weight * scale / deviation,   bias = shift - mean * scale / deviation.
//
// A block takes one filter. Weights are [filters, size].

#include "numbers.cuh"

constexpr int kThreads = 256;

template <typename Real>
struct Layer {
  const Real *weight, *scale, *shift, *mean, *variance;
  double eps;
  int size;

  __device__ Real deviation() const { return sqrt(variance[blockIdx.x] + Real(eps)); }
};

template <typename T, typename Real>
__device__ void forward(const Layer<Real>& layer, T* folded, Real* bias) {
  const int filter = blockIdx.x, first = filter * layer.size;
  const Real factor = layer.scale[filter] / layer.deviation();
  for (int i = first + threadIdx.x; i < first + layer.size; i += kThreads) {
    folded[i] = T(layer.weight[i] * factor);
  }
  if (threadIdx.x == 0) bias[filter] = layer.shift[filter] - layer.mean[filter] * factor;
}

// The shift's gradient is the bias's, so only the weight's and the scale's are made here.
template <typename T, typename Real>
__device__ void backward(const Layer<Real>& layer, const T* d_folded, const Real* d_bias,
                         Real* d_weight, Real* d_scale) {
  const int filter = blockIdx.x, first = filter * layer.size;
  const Real factor = layer.scale[filter] / layer.deviation();
  Real sum = 0;
  for (int i = first + threadIdx.x; i < first + layer.size; i += kThreads) {
    const Real gradient = Real(d_folded[i]);
    sum += gradient * layer.weight[i];
    d_weight[i] = gradient * factor;
  }

  __shared__ Real sums[kThreads];
  sums[threadIdx.x] = sum;
  for (int half = kThreads / 2; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  if (threadIdx.x == 0) {
    d_scale[filter] = (sums[0] - d_bias[filter] * layer.mean[filter]) / layer.deviation();
  }
}

#define KERNELS(name, T, Real)                                                               \
  extern "C" __global__ void fold_forward_##name(Layer<Real> layer, T* folded, Real* bias) { \
    forward(layer, folded, bias);                                                            \
  }                                                                                          \
  extern "C" __global__ void fold_backward_##name(Layer<Real> layer, const T* d_folded,      \
                                                  const Real* d_bias, Real* d_weight,        \
                                                  Real* d_scale) {                           \
    backward(layer, d_folded, d_bias, d_weight, d_scale);                                    \
  }

FOR_EACH_DTYPE(KERNELS)
