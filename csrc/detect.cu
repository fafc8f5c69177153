// Turns a head's scores and deltas into its best boxes, for the RPN and for the box head.
//
// Each takes two launches. In the first, a block ranks, decodes and runs NMS on one group of one
// image: a level, or a class. It leaves the group's boxes by falling score, and a score of minus
// infinity in each place that holds no survivor. In the second, a block takes the best of an image's
// groups. blockIdx.y is the image, and a block has a thread for each of kMostWanted places.

#include "greedy.cuh"

#define KERNEL extern "C" __global__ void __launch_bounds__(kMostWanted)

__device__ float nothing() { return __uint_as_float(0xff800000u); }

// Unlike fminf and fmaxf, this lets NaN through.
__device__ float clamp(float x, float low, float high) {
  x = x < low ? low : x;
  return x > high ? high : x;
}

// Decodes as BoxCoder in mmvis/model/rcnn/boxes.py, and rounds at the same places.
struct Coder {
  float means[4], stds[4], least_growth, most_growth, margin;

  __device__ float2 span(float shift, float growth, float from, float to, float limit) const {
    const float centre = from + __fmul_rn(to - from, 0.5f + shift);
    const float half = __fmul_rn(to - from, expf(clamp(growth, least_growth, most_growth))) / 2;
    return {clamp(centre - half, 0, limit - margin), clamp(centre + half, margin, limit)};
  }

  __device__ float4 decode(float4 delta, float4 prior, const long long* size) const {
    auto plain = [&](float value, int i) { return __fmul_rn(value, stds[i]) + means[i]; };
    const float2 x = span(plain(delta.x, 0), plain(delta.z, 2), prior.x, prior.z, size[0]);
    const float2 y = span(plain(delta.y, 1), plain(delta.w, 3), prior.y, prior.w, size[1]);
    return {x.x, y.x, x.y, y.y};
  }

  __device__ float4 to_frame(float4 box, float2 scale) const {
    return {box.x / scale.x, box.y / scale.y, (box.z - margin) / scale.x + margin,
            (box.w - margin) / scale.y + margin};
  }
};

__device__ bool is_large(float4 box, float side) {
  return box.z - box.x >= side && box.w - box.y >= side;
}

struct Levels {
  int starts[8];  // of each level's anchors, and then the end of the last
};

// logits, deltas: [images, anchors]. sizes: [images, 2]. scores, boxes: [images, levels, places].
KERNEL nms_levels(const float* logits, const float4* deltas, const float4* anchors, Levels levels,
                   const long long* sizes, Coder coder, float least_side, float threshold,
                   int most_kept, int places, float* scores, float4* boxes) {
  __shared__ int order[kMostWanted];
  __shared__ float4 ranked[kMostWanted];
  __shared__ bool keep[kMostWanted];
  const int place = threadIdx.x, start = levels.starts[blockIdx.x];
  const long long first = (long long)blockIdx.y * levels.starts[gridDim.x] + start;
  const int size = levels.starts[blockIdx.x + 1] - start;
  const int count = min(rank_best(logits + first, size, nothing(), places, order), places);
  if (place < count) {
    const int row = order[place];
    ranked[place] = coder.decode(deltas[first + row], anchors[start + row], sizes + 2 * blockIdx.y);
    keep[place] = is_large(ranked[place], least_side);
  }
  suppress(ranked, keep, count, threshold);

  if (place >= places) return;
  bool kept = place < count && keep[place];
  if (kept && place >= most_kept) {
    int betters = 0;
    for (int other = 0; other < place; ++other) betters += keep[other];
    kept = betters < most_kept;
  }
  const int out = (blockIdx.y * gridDim.x + blockIdx.x) * places + place;
  scores[out] = kept ? logits[first + order[place]] : nothing();
  if (kept) boxes[out] = ranked[place];
}

// scores, boxes: [images, size]. proposals, valid: [images, places].
KERNEL best_proposals(const float* scores, const float4* boxes, int size, int places,
                      float4* proposals, bool* valid) {
  __shared__ int order[kMostWanted];
  const int place = threadIdx.x, first = blockIdx.y * size, out = blockIdx.y * places + place;
  const int count = rank_best(scores + first, size, nothing(), places, order);
  if (place >= places) return;
  valid[out] = place < count;
  proposals[out] = place < count ? boxes[first + order[place]] : float4{};
}

// probs: [images, rois, classes + 1]. deltas, class_scores: [images, rois, classes]. proposals,
// valid: [images, rois]. scores, boxes, origins: [images, classes, rois].
KERNEL nms_classes(const float* probs, const float4* deltas, const float4* proposals,
                    const bool* valid, const long long* sizes, const float2* scales, Coder coder,
                    float least_side, float least_score, float threshold, int rois,
                    float* class_scores, float* scores, float4* boxes, int* origins) {
  __shared__ int order[kMostWanted];
  __shared__ float own[kMostWanted];
  __shared__ float4 in_frame[kMostWanted];
  __shared__ bool keep[kMostWanted];
  const int place = threadIdx.x, label = blockIdx.x, classes = gridDim.x;
  auto box_of = [&](int roi) {
    const long long row = blockIdx.y * rois + roi;
    return coder.decode(deltas[row * classes + label], proposals[row], sizes + 2 * blockIdx.y);
  };
  if (place < rois) {
    const long long row = blockIdx.y * rois + place;
    const bool usable = valid[row] && is_large(box_of(place), least_side);
    own[place] = usable ? probs[row * (classes + 1) + label] : 0;
    class_scores[row * classes + label] = own[place];
  }
  const int count = rank_best(own, rois, least_score, rois, order);
  const long long out = ((long long)blockIdx.y * classes + label) * rois + place;
  if (place < count) {
    const float4 box = box_of(order[place]);
    boxes[out] = box, origins[out] = order[place];
    in_frame[place] = coder.to_frame(box, scales[blockIdx.y]), keep[place] = true;
  }
  suppress(in_frame, keep, count, threshold);
  if (place < rois) scores[out] = place < count && keep[place] ? own[order[place]] : nothing();
}

// The inputs are those that `nms_classes` wrote. The outputs are [images, places, ...], and zero
// where there is no object.
KERNEL best_objects(const float* class_scores, const float* scores, const float4* boxes,
                    const int* origins, int classes, int rois, int places, float4* best_boxes,
                    float* best_scores, long long* labels, float* best_class_scores) {
  __shared__ int order[kMostWanted];
  const int place = threadIdx.x;
  const long long first = (long long)blockIdx.y * classes * rois;
  const int count = rank_best(scores + first, classes * rois, nothing(), places, order);
  if (count <= places) {  // None was cut, so they are listed by class.
    const int row = place < count ? order[place] : 0;
    int earlier = 0;
    for (int other = 0; other < count; ++other) earlier += order[other] < row;
    __syncthreads();
    if (place < count) order[earlier] = row;
    __syncthreads();
  }
  if (place < places) {
    const int out = blockIdx.y * places + place;
    best_boxes[out] = place < count ? boxes[first + order[place]] : float4{};
    best_scores[out] = place < count ? scores[first + order[place]] : 0;
    labels[out] = place < count ? order[place] / rois : 0;
  }
  best_class_scores += (long long)blockIdx.y * places * classes;
  for (int i = threadIdx.x; i < places * classes; i += blockDim.x) {
    const int roi = i / classes < count ? origins[first + order[i / classes]] : -1;
    best_class_scores[i] = roi < 0 ? 0 : class_scores[first + roi * classes + i % classes];
  }
}
