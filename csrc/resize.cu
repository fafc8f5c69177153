// Puts decoded frames on a batch's canvas: resized as OpenCV's INTER_LINEAR does, perhaps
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

struct Job {
  const unsigned char* frame;  // [3, frame_height, frame_width]
  int frame_width, frame_height, width, height, mirrored;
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
  const Taps x(job.mirrored ? job.width - 1 - column : column, job.width, job.frame_width);
  const Taps y(row, job.height, job.frame_height);
  unsigned char* out = canvas + ((long long)blockIdx.y * canvas_height * canvas_width + pixel) * 3;
  for (int colour = 0; colour < 3; ++colour) {
    const unsigned char* above = job.frame + (colour * job.frame_height + y.low) * job.frame_width;
    const unsigned char* below = job.frame + (colour * job.frame_height + y.high) * job.frame_width;
    const float top = above[x.low] + x.fraction * (above[x.high] - above[x.low]);
    const float bottom = below[x.low] + x.fraction * (below[x.high] - below[x.low]);
    out[2 - colour] = top + y.fraction * (bottom - top) + 0.5f;
  }
}
