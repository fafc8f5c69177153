// Computes a layer norm for inference. It can first add a residual branch to its input, reads
// either precision, and writes what the next layer takes.

#include "numbers.cuh"

constexpr int kWarp = 32;

__device__ float warp_sum(float value) {
  for (int lanes = kWarp / 2; lanes; lanes /= 2) value += __shfl_xor_sync(~0u, value, lanes);
  return value;
}

// input, branch, sums, output: [rows, packs]; the middle two may be absent. A warp takes one row,
// and reads it again from the cache.
template <typename In, typename Out>
__device__ void layer_norm(const Pack<In>* input, const Pack<Out>* branch, Pack<In>* sums,
                           const Pack<float>* weight, const Pack<float>* bias, Pack<Out>* output,
                           int rows, int packs, float eps) {
  const long long row = blockIdx.x * (blockDim.x / kWarp) + threadIdx.x / kWarp;
  if (row >= rows) return;
  const int lane = threadIdx.x % kWarp;
  input += row * packs, output += row * packs;

  float sum = 0, squares = 0;
  for (int at = lane; at < packs; at += kWarp) {
    Pack<In> pack = input[at];
    if (branch) {
      const Pack<Out> added = branch[row * packs + at];
      for (int i = 0; i < kPack; ++i) pack.values[i] = In(pack.values[i] + added.values[i]);
      sums[row * packs + at] = pack;
    }
    for (int i = 0; i < kPack; ++i) sum += pack.values[i];
  }
  if (branch) input = sums + row * packs;
  const float mean = warp_sum(sum) / (packs * kPack);
  for (int at = lane; at < packs; at += kWarp) {
    const Pack<In> pack = input[at];
    for (int i = 0; i < kPack; ++i) squares += (pack.values[i] - mean) * (pack.values[i] - mean);
  }
  const float scale = rsqrtf(warp_sum(squares) / (packs * kPack) + eps);
  for (int at = lane; at < packs; at += kWarp) {
    const Pack<In> pack = input[at];
    const Pack<float> weights = weight[at], biases = bias[at];
    Pack<Out> result;
    for (int i = 0; i < kPack; ++i) {
      result.values[i] = Out((pack.values[i] - mean) * scale * weights.values[i] + biases.values[i]);
    }
    output[at] = result;
  }
}

#define KERNEL(name, In, Out)                                                                   \
  extern "C" __global__ void layer_norm_##name(                                                 \
      const Pack<In>* input, const Pack<Out>* branch, Pack<In>* sums, const Pack<float>* weight, \
      const Pack<float>* bias, Pack<Out>* output, int rows, int packs, float eps) {             \
    layer_norm(input, branch, sums, weight, bias, output, rows, packs, eps);                    \
  }

KERNEL(float32_float16, float, Half)
KERNEL(float16_float16, Half, Half)
KERNEL(float32_bfloat16, float, BFloat16)
KERNEL(bfloat16_bfloat16, BFloat16, BFloat16)
