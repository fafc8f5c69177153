// Measures the overlap of boxes, which are (x1, y1, x2, y2) in the fields (x, y, z, w).
#pragma once

// The areas whose ratio is two boxes' IoU.
struct Overlap {
  float shared, either;

  __device__ Overlap(float4 a, float4 b) {
    const float width = fmaxf(fminf(a.z, b.z) - fmaxf(a.x, b.x), 0.f);
    const float height = fmaxf(fminf(a.w, b.w) - fmaxf(a.y, b.y), 0.f);
    // __fmul_rn keeps the products from fusing with the sums, so that this rounds as a CPU does.
    shared = __fmul_rn(width, height);
    either = __fmul_rn(a.z - a.x, a.w - a.y) + __fmul_rn(b.z - b.x, b.w - b.y) - shared;
  }
};
