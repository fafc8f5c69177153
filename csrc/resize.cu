// Puts decoded frames on a batch's canvas: resized bilinearly, perhaps mirrored, and from any
// layout to interleaved, tinted BGR.

// The two pixels that OpenCV's INTER_LINEAR reads along one axis.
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

// The pixels that Pillow reads along one axis, under a triangle as wide as the step each way.
struct Triangle {
  float centre, radius;
  int first, end;

  __device__ Triangle(int pixel, int pixels, int source_pixels) {
    centre = (pixel + 0.5f) * source_pixels / pixels;
    radius = fmaxf(float(source_pixels) / pixels, 1.f);
    first = max(int(centre - radius + 0.5f), 0);
    end = min(int(centre + radius + 0.5f), source_pixels);
  }

  __device__ float weight(int at) const { return fmaxf(radius - fabsf(at + 0.5f - centre), 0.f); }
};

// `start` is the first pixel's red. The steps, which may be negative, lead to a window's next
// column, row and colour.
struct Job {
  const unsigned char* start;
  int across, down, plane, window_width, window_height, width, height;
  short mirrored, antialias;
  float tint[3][4];  // from (B, G, R, 1)
};

struct Jobs {
  Job jobs[16];
};

__device__ void read_taps(const Job& job, int column, int row, float* bgr) {
  const Taps x(column, job.width, job.window_width), y(row, job.height, job.window_height);
  const int left = x.low * job.across, right = x.high * job.across;
#pragma unroll
  for (int colour = 0; colour < 3; ++colour) {
    const unsigned char* above = job.start + (2 - colour) * job.plane + y.low * job.down;
    const unsigned char* below = job.start + (2 - colour) * job.plane + y.high * job.down;
    const float top = above[left] + x.fraction * (above[right] - above[left]);
    const float bottom = below[left] + x.fraction * (below[right] - below[left]);
    bgr[colour] = top + y.fraction * (bottom - top);
  }
}

__device__ void read_triangles(const Job& job, int column, int row, float* bgr) {
  const Triangle xs(column, job.width, job.window_width), ys(row, job.height, job.window_height);
  float total = 0;
  for (int y = ys.first; y < ys.end; ++y) {
    for (int x = xs.first; x < xs.end; ++x) {
      const float weight = ys.weight(y) * xs.weight(x);
      const unsigned char* red = job.start + y * job.down + x * job.across;
      for (int colour = 0; colour < 3; ++colour) {
        bgr[colour] += weight * red[(2 - colour) * job.plane];
      }
      total += weight;
    }
  }
  for (int colour = 0; colour < 3; ++colour) bgr[colour] /= total;
}

// canvas: [frames, canvas_height, canvas_width, 3]. A thread makes one pixel; blockIdx.y is the
// frame.
extern "C" __global__ void resize(Jobs all, unsigned char* canvas, int canvas_width,
                                  int canvas_height) {
  const Job job = all.jobs[blockIdx.y];
  const int pixel = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = pixel / canvas_width, column = pixel % canvas_width;
  if (column >= job.width || row >= job.height) return;
  float bgr[3] = {};
  const int source_column = job.mirrored ? job.width - 1 - column : column;
  job.antialias ? read_triangles(job, source_column, row, bgr)
                : read_taps(job, source_column, row, bgr);
  unsigned char* out = canvas + ((long long)blockIdx.y * canvas_height * canvas_width + pixel) * 3;
#pragma unroll
  for (int colour = 0; colour < 3; ++colour) {
    const float* mix = job.tint[colour];
    const float value = mix[0] * bgr[0] + mix[1] * bgr[1] + mix[2] * bgr[2] + mix[3];
    out[colour] = fminf(fmaxf(value + 0.5f, 0.f), 255.f);
  }
}

// planes: the Y' of all frames, then their Cb and their Cr, of half the width and height. The frames
// lie one below the other, and so do they in bgr: [rows, width, 3]. The numbers are those of Colours
// in video/planes.py. A thread makes the 2x2 pixels of one colour.
extern "C" __global__ void to_bgr(const unsigned char* planes, unsigned char* bgr, int width,
                                  int rows, float black, float gain, float cb_to_blue,
                                  float cb_to_green, float cr_to_green, float cr_to_red) {
  const int cell = blockIdx.x * blockDim.x + threadIdx.x, across = width / 2;
  const int cells = across * (rows / 2);
  if (cell >= cells) return;
  const float cb = planes[4 * cells + cell] - 128.f, cr = planes[5 * cells + cell] - 128.f;
  const float tint[3] = {cb_to_blue * cb, cb_to_green * cb + cr_to_green * cr, cr_to_red * cr};
  const int corner = 2 * (cell / across * width + cell % across);
#pragma unroll
  for (int part = 0; part < 4; ++part) {
    const int pixel = corner + part / 2 * width + part % 2;
    const float grey = gain * (planes[pixel] - black);
#pragma unroll
    for (int colour = 0; colour < 3; ++colour) {
      bgr[3 * pixel + colour] = fminf(fmaxf(grey + tint[colour] + 0.5f, 0.f), 255.f);
    }
  }
}
