// Turns a canvas of BGR bytes into the network's input, which is zero outside each frame.

#include "numbers.cuh"

// canvas, input: [images, height, width, 3]. sizes: [images, 2]. A thread makes one pixel;
// blockIdx.y is the image.
template <typename T, typename Real>
__device__ void normalise(const unsigned char* canvas, const long long* sizes, const Real* mean,
                          const Real* deviation, T* input, int height, int width, int to_rgb) {
  const int pixel = blockIdx.x * blockDim.x + threadIdx.x;
  if (pixel >= height * width) return;
  const long long* size = sizes + 2 * blockIdx.y;
  const bool inside = pixel % width < size[0] && pixel / width < size[1];
  const long long first = ((long long)blockIdx.y * height * width + pixel) * 3;
  for (int colour = 0; colour < 3; ++colour) {
    const Real value = canvas[first + (to_rgb ? 2 - colour : colour)];
    input[first + colour] = T(inside ? (value - mean[colour]) / deviation[colour] : Real(0));
  }
}

#define KERNELS(name, T, Real)                                                                    \
  extern "C" __global__ void normalise_##name(const unsigned char* canvas, const long long* sizes, \
                                              const Real* mean, const Real* deviation, T* input,  \
                                              int height, int width, int to_rgb) {                \
    normalise(canvas, sizes, mean, deviation, input, height, width, to_rgb);                      \
  }

FOR_EACH_DTYPE(KERNELS)
