// Puts one decoded frame on a batch's canvas: resized as OpenCV's INTER_LINEAR does, perhaps
// mirrored, and from planar RGB to interleaved BGR.

struct Taps {
  int low, high;
  float fraction;

  __device__ Taps(int pixel, int pixels, int source_pixels) {
    const float at = fmaxf((pixel + 0.5f) * source_pixels / pixels - 0.5f, 0.f);
    low = min(int(at), source_pixels - 1);
    high = min(low + 1, source_pixels - 1);
    fraction = at - low;
  }
};

// frame: [3, frame_height, frame_width]. canvas: [at least height, canvas_width, 3].
// A thread makes one pixel; blockIdx.y is the row.
extern "C" __global__ void resize(const unsigned char* frame, int frame_width, int frame_height,
                                  unsigned char* canvas, int canvas_width, int width, int height,
                                  int mirrored) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y;
  if (column >= width) return;
  const Taps x(mirrored ? width - 1 - column : column, width, frame_width);
  const Taps y(row, height, frame_height);
  for (int colour = 0; colour < 3; ++colour) {
    const unsigned char* above = frame + (colour * frame_height + y.low) * frame_width;
    const unsigned char* below = frame + (colour * frame_height + y.high) * frame_width;
    const float top = above[x.low] + x.fraction * (above[x.high] - above[x.low]);
    const float bottom = below[x.low] + x.fraction * (below[x.high] - below[x.low]);
    canvas[(row * canvas_width + column) * 3 + 2 - colour] = top + y.fraction * (bottom - top) + 0.5f;
  }
}
