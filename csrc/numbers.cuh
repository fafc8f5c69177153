// Defines the storage types and their conversions, so that no CUDA header is needed.
#pragma once

struct Half {
  unsigned short bits;
  Half() = default;
  __device__ Half(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  __device__ operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
};

struct BFloat16 {
  unsigned short bits;
  BFloat16() = default;
  __device__ BFloat16(float value) {
    const unsigned wide = __float_as_uint(value);
    bits = value != value ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;  // ties to even
  }
  __device__ operator float() const { return __uint_as_float((unsigned)bits << 16); }
};

// Eight neighbouring channels, which a thread moves in 16-byte accesses.
constexpr int kPack = 8;

template <typename T>
struct alignas(16) Pack {
  T values[kPack];
};

// A weighted sum of packs, held in the wider type Real.
template <typename T, typename Real>
struct PackSum {
  Real sums[kPack] = {};

  __device__ void add(Real weight, const Pack<T> pack) {
#pragma unroll
    for (int i = 0; i < kPack; ++i) sums[i] += weight * Real(pack.values[i]);
  }

  __device__ Pack<T> rounded() const {
    Pack<T> pack;
#pragma unroll
    for (int i = 0; i < kPack; ++i) pack.values[i] = T(sums[i]);
    return pack;
  }
};

// Calls KERNELS(name, storage type, type for sums) for each of torch's floating-point dtypes.
#define FOR_EACH_DTYPE(KERNELS)      \
  KERNELS(float16, Half, float)      \
  KERNELS(bfloat16, BFloat16, float) \
  KERNELS(float32, float, float)     \
  KERNELS(float64, double, double)
