// Puts decoded frames on a batch's canvas: resized as OpenCV's INTER_LINEAR does, perhaps mirrored,
// and from planar RGB to interleaved, tinted BGR.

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

// The steps, which may be negative, lead to a window's next column, row and colour.
struct Job {
  const unsigned char* start;
  int across, down, plane, window_width, window_height, width, height, mirrored;
  float tint[3][4];  // from (B, G, R, 1)
};

struct Jobs {
  Job jobs[16];
};

// canvas: [frames, canvas_height, canvas_width, 3]. A thread makes one pixel; blockIdx.y is the
// frame.
extern "C" __global__ void resize(Jobs all, unsigned char* canvas, int canvas_width,
                                  int canvas_height) {
  const Job job = all.jobs[blockIdx.y];
  const int pixel = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = pixel / canvas_width, column = pixel % canvas_width;
  if (column >= job.width || row >= job.height) return;
  const Taps x(job.mirrored ? job.width - 1 - column : column, job.width, job.window_width);
  const Taps y(row, job.height, job.window_height);
  const int left = x.low * job.across, right = x.high * job.across;
  float bgr[3];
#pragma unroll
  for (int colour = 0; colour < 3; ++colour) {
    const unsigned char* above = job.start + (2 - colour) * job.plane + y.low * job.down;
    const unsigned char* below = job.start + (2 - colour) * job.plane + y.high * job.down;
    const float top = above[left] + x.fraction * (above[right] - above[left]);
    const float bottom = below[left] + x.fraction * (below[right] - below[left]);
    bgr[colour] = top + y.fraction * (bottom - top);
  }
  unsigned char* out = canvas + ((long long)blockIdx.y * canvas_height * canvas_width + pixel) * 3;
#pragma unroll
  for (int colour = 0; colour < 3; ++colour) {
    const float* mix = job.tint[colour];
    const float value = mix[0] * bgr[0] + mix[1] * bgr[1] + mix[2] * bgr[2] + mix[3];
    out[colour] = fminf(fmaxf(value + 0.5f, 0.f), 255.f);
  }
}
