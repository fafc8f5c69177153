// Runs RoIAlign over all levels of a feature pyramid in one launch, forward and backward.
//
// Maps are [images, height, width, channels] and pooled features [images, rois, bins, bins,
// channels]. A box is in the cells of its own level, where cell i has its value at coordinate i.
// A box whose level is negative is padding: it pools zeros and passes no gradient.
//
// The backward pass gathers: each cell sums over the boxes that touch it. So it needs no atomics,
// no zeroed fp32 copy of the pyramid, and gives the same bits on every run. One pass serves several
// poolings of the same maps.

#include "numbers.cuh"

constexpr int kLevels = 4;
constexpr int kPoolings = 3;
constexpr int kWarp = 32;
constexpr unsigned kWholeWarp = 0xffffffffu;

struct Level {
  void* map;
  int height, width;
};

struct Pyramid {
  Level levels[kLevels];
  int images, packs;
};

struct Pooling {
  const float4* boxes;  // [images, rois], (x1, y1, x2, y2) in the fields (x, y, z, w)
  const int* levels;    // [images, rois]
  void* pooled;         // the features, or their gradient
  int rois;
  int bins;     // at most kWarp
  int samples;  // per bin and axis; 0 for one per cell
};

struct Poolings {
  Pooling each[kPoolings];  // A spare one has no rois.
};

// The two cells that a sample interpolates, and their weights.
template <typename Real>
struct Taps {
  int low, high;
  Real low_weight, high_weight;
};

// The sample positions of a box along one axis of a map.
template <typename Real>
struct Axis {
  Real start, step;
  int samples, cells;

  __device__ Axis(Real from, Real to, int cells, const Pooling& p) : start(from), cells(cells) {
    const Real bin = (to > from ? to - from : Real(0)) / p.bins;
    // No box inside its map needs more samples than the map has cells.
    samples = p.samples > 0 ? p.samples : min(int(ceil(bin)), 4 * cells);
    step = bin / max(samples, 1);
  }

  // The weights include the mean over the bin's samples.
  __device__ Taps<Real> taps(int bin, int sample) const {
    const Real at = start + (bin * samples + sample + Real(0.5)) * step;
    if (!(at >= -1 && at <= cells)) return {0, 0, 0, 0};
    const Real inside = min(max(at, Real(0)), Real(cells - 1));
    const int low = int(inside);
    const Real fraction = inside - low;
    return {low, min(low + 1, cells - 1), (1 - fraction) / samples, fraction / samples};
  }

  // How much `cell` contributes to `bin`.
  __device__ Real weight(int bin, int cell) const {
    Real total = 0;
    for (int sample = 0; sample < samples; ++sample) {
      const Taps<Real> t = taps(bin, sample);
      total += (t.low == cell ? t.low_weight : 0) + (t.high == cell ? t.high_weight : 0);
    }
    return total;
  }
};

// Indexing the argument with a variable would copy it to local memory.
__device__ Level level_at(const Pyramid& pyramid, int index) {
  Level level = pyramid.levels[0];
#pragma unroll
  for (int i = 1; i < kLevels; ++i) {
    if (i == index) level = pyramid.levels[i];
  }
  return level;
}

// A thread makes one pack of one bin.
template <typename T, typename Real>
__device__ void forward(const Pyramid& pyramid, const Pooling& p) {
  const long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  const int packs = pyramid.packs, per_roi = p.bins * p.bins * packs;
  if (thread >= (long long)pyramid.images * p.rois * per_roi) return;
  const int roi = thread / per_roi, within = thread % per_roi;
  const int pack = within % packs, bin = within / packs;

  PackSum<T, Real> sum;
  if (p.levels[roi] >= 0) {
    const Level level = level_at(pyramid, p.levels[roi]);
    const float4 box = p.boxes[roi];
    const Axis<Real> xs(box.x, box.z, level.width, p), ys(box.y, box.w, level.height, p);
    const int pitch = level.width * packs;
    const Pack<T>* map =
        (const Pack<T>*)level.map + (long long)(roi / p.rois) * level.height * pitch + pack;
    for (int i = 0; i < ys.samples; ++i) {
      const Taps<Real> y = ys.taps(bin / p.bins, i);
      for (int j = 0; j < xs.samples; ++j) {
        const Taps<Real> x = xs.taps(bin % p.bins, j);
        sum.add(y.low_weight * x.low_weight, map[y.low * pitch + x.low * packs]);
        sum.add(y.low_weight * x.high_weight, map[y.low * pitch + x.high * packs]);
        sum.add(y.high_weight * x.low_weight, map[y.high * pitch + x.low * packs]);
        sum.add(y.high_weight * x.high_weight, map[y.high * pitch + x.high * packs]);
      }
    }
  }
  ((Pack<T>*)p.pooled)[thread] = sum.rounded();
}

// Whether any sample between `from` and `to` can reach `cell`.
__device__ bool reaches(float from, float to, int cell) {
  return from <= cell + 1 && fmaxf(from, to) >= cell - 1;
}

struct Cell {
  Level level;
  int image, level_index, row, column;
};

// Adds what one pooling passes to a cell. The lanes of a warp work as three things in turn: as 32
// boxes to test, as the bins of a box that passed, and as 32 packs of channels.
template <typename T, typename Real>
__device__ void gather(const Pooling& p, const Cell& cell, int pack, int packs,
                       PackSum<T, Real>& sum) {
  const int lane = threadIdx.x % kWarp, per_roi = p.bins * p.bins * packs;
  const float4* boxes = p.boxes + cell.image * p.rois;
  const int* levels = p.levels + cell.image * p.rois;
  const Pack<T>* pooled = (const Pack<T>*)p.pooled + (long long)cell.image * p.rois * per_roi;
  for (int first = 0; first < p.rois; first += kWarp) {
    bool near = first + lane < p.rois && levels[first + lane] == cell.level_index;
    if (near) {
      const float4 box = boxes[first + lane];
      near = reaches(box.x, box.z, cell.column) && reaches(box.y, box.w, cell.row);
    }
    for (unsigned rois = __ballot_sync(kWholeWarp, near); rois; rois &= rois - 1) {
      const int roi = first + __ffs(rois) - 1;
      const float4 box = boxes[roi];
      const Axis<Real> xs(box.x, box.z, cell.level.width, p);
      const Axis<Real> ys(box.y, box.w, cell.level.height, p);
      const Real x_weight = lane < p.bins ? xs.weight(lane, cell.column) : 0;
      const Real y_weight = lane < p.bins ? ys.weight(lane, cell.row) : 0;
      const unsigned x_bins = __ballot_sync(kWholeWarp, x_weight != 0);
      for (unsigned y = __ballot_sync(kWholeWarp, y_weight != 0); y; y &= y - 1) {
        const int i = __ffs(y) - 1;
        const Real weight = __shfl_sync(kWholeWarp, y_weight, i);
        for (unsigned x = x_bins; x; x &= x - 1) {
          const int j = __ffs(x) - 1;
          const Real both = weight * __shfl_sync(kWholeWarp, x_weight, j);
          if (pack < packs) {
            sum.add(both, pooled[(long long)roi * per_roi + (i * p.bins + j) * packs + pack]);
          }
        }
      }
    }
  }
}

// A warp makes the gradient of one cell. The images take turns and the coarse levels go first,
// since their cells have the most work.
template <typename T, typename Real>
__device__ void backward(const Pyramid& pyramid, const Poolings& poolings) {
  const int lane = threadIdx.x % kWarp, image = blockIdx.x % pyramid.images;
  int place = (blockIdx.x / pyramid.images * blockDim.x + threadIdx.x) / kWarp;
  int index = kLevels - 1;
  Level level = level_at(pyramid, index);
  while (place >= level.height * level.width) {
    place -= level.height * level.width;
    if (--index < 0) return;
    level = level_at(pyramid, index);
  }
  const Cell cell = {level, image, index, place / level.width, place % level.width};
  const int packs = pyramid.packs;
  Pack<T>* out =
      (Pack<T>*)level.map + ((long long)image * level.height * level.width + place) * packs;

  for (int pack = lane; pack - lane < packs; pack += kWarp) {
    PackSum<T, Real> sum;
#pragma unroll
    for (int i = 0; i < kPoolings; ++i) gather(poolings.each[i], cell, pack, packs, sum);
    if (pack < packs) out[pack] = sum.rounded();
  }
}

// Gives each box in pixels the level that suits its size, and its corners in that level's cells.
extern "C" __global__ void roi_align_locate(const float4* boxes, const bool* valid, float4* cells,
                                            int* levels, int count, int finest_stride,
                                            float finest_scale, float offset, float min_size) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= count) return;
  const float4 box = boxes[index];
  const float scale = sqrtf((box.z - box.x) * (box.w - box.y)) / finest_scale + 1e-6f;
  int level = 0;
  while (level < kLevels - 1 && scale >= (2 << level)) ++level;
  const float stride = finest_stride << level;
  const float x = box.x / stride - offset, y = box.y / stride - offset;
  cells[index] = {x, y, fmaxf(box.z / stride - offset, x + min_size),
                  fmaxf(box.w / stride - offset, y + min_size)};
  levels[index] = valid[index] ? level : -1;
}

#define KERNELS(name, T, Real)                                                                \
  extern "C" __global__ void roi_align_forward_##name(Pyramid pyramid, Pooling pooling) {     \
    forward<T, Real>(pyramid, pooling);                                                       \
  }                                                                                           \
  extern "C" __global__ void roi_align_backward_##name(Pyramid pyramid, Poolings poolings) {  \
    backward<T, Real>(pyramid, poolings);                                                     \
  }

FOR_EACH_DTYPE(KERNELS)
