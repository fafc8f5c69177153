// Stretches soft masks over their boxes and run-length encodes them, with no bitmap between.
//
// In `paste`, a thread walks down part of a column of one frame and notes where each run ends. A
// first launch counts the ends in every part; a second, told where each part's go, writes them.
// `spell` then turns the ends into COCO's strings, in the same two launches.
//
// The host does not wait for the counts. It guesses the room that they need, and what does not fit
// is left out.

struct SoftMask {
  const float* values;  // [rows, columns]
  float4 box, window;   // (x1, y1, x2, y2) in the fields (x, y, z, w)
  int rows, columns;
  float threshold;

  __device__ bool spans(int x) const { return x + 0.5f >= window.x && x + 0.5f < window.z; }

  __device__ float source(int pixel, float from, float to, int size) const {
    return fminf(fmaxf((pixel + 0.5f - from) * (size / (to - from)) - 0.5f, 0.f), size - 1.f);
  }

  struct Reading {
    bool covered;
    int until;  // The pixels down to this row are sure to read the same.
  };

  __device__ Reading read(int x, int y) const {
    if (!spans(x) || !(y + 0.5f >= window.y && y + 0.5f < window.w)) return {false, y};
    const float u = source(x, box.x, box.z, columns), v = source(y, box.y, box.w, rows);
    const int left = int(u), right = min(left + 1, columns - 1);
    const float* above = values + int(v) * columns;
    const float* below = values + min(int(v) + 1, rows - 1) * columns;
    const float top = above[left] + (u - left) * (above[right] - above[left]);
    const float bottom = below[left] + (u - left) * (below[right] - below[left]);
    const bool covered = top + (v - int(v)) * (bottom - top) > threshold;
    if ((top > threshold) != covered || (bottom > threshold) != covered) return {covered, y};
    const float next_cell = box.y + (int(v) + 1.5f) * (box.w - box.y) / rows;
    return {covered, max(y, int(fminf(next_cell, window.w) - 0.51f))};
  }
};

// masks: [count, mask_height, mask_width]. boxes, windows: [count]. tallies: [count, width + 1,
// parts], where the extra column ends the frame's last run. Without `ends`, this fills `tallies`
// with counts; with it, `tallies` holds the running sum of those counts. blockIdx.x is the mask.
extern "C" __global__ void paste(const float* masks, const float4* boxes, const float4* windows,
                                 int mask_height, int mask_width, float threshold, int height,
                                 int width, int parts, long long* tallies, int* ends, int room) {
  const int thread = blockIdx.y * blockDim.x + threadIdx.x;
  const int x = thread % (width + 1), part = thread / (width + 1);
  if (part >= parts) return;
  const SoftMask mask{masks + (long long)blockIdx.x * mask_height * mask_width, boxes[blockIdx.x],
                      windows[blockIdx.x], mask_height, mask_width, threshold};
  const long long tally = ((long long)blockIdx.x * (width + 1) + x) * parts + part;
  const long long first = ends && tally > 0 ? tallies[tally - 1] : 0;

  int flips = 0;
  bool inside;
  auto visit = [&](int y) {
    const SoftMask::Reading reading = mask.read(x, y);
    if (x < width && reading.covered == inside) return reading.until;
    if (ends && first + flips < room) ends[first + flips] = x * height + y;
    inside = !inside;
    ++flips;
    return reading.until;
  };
  if (part == 0) {
    inside = x > 0 && mask.read(x - 1, height - 1).covered;
    visit(0);
  }
  if (x < width && mask.spans(x)) {  // The parts share out the window's rows.
    const int top = int(fminf(fmaxf(mask.window.y, 1), height));
    const int rows = max(int(fmaxf(fminf(mask.window.w + 2, height), 0)) - top, 0);
    const int start = top + rows * part / parts, end = top + rows * (part + 1) / parts;
    inside = mask.read(x, start - 1).covered;
    for (int y = start; y < end; ++y) y = visit(y);
  }
  if (!ends) tallies[tally] = flips;
}

// A thread spells one run, as mmvis/masks/rle.py explains. A mask's last run ends at `pixels`.
// ends, places: [room]. tallies: [count, each], as `paste` was last given them. Without `text`, this
// fills `places` with counts of letters. With it, `places` holds their running sum, and `totals`
// [1 + count] receives the number of runs, and then where each mask's string ends.
extern "C" __global__ void spell(const int* ends, const long long* tallies, int count, int each,
                                 int room, int pixels, long long* places, long long* totals,
                                 unsigned char* text, int text_room) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= room) return;
  const long long runs = tallies[(long long)count * each - 1];
  if (text && index == 0) totals[0] = runs;
  if (text && index < count) {
    totals[1 + index] = places[min(tallies[(index + 1LL) * each - 1], (long long)room) - 1];
  }
  const long long first = text && index > 0 ? places[index - 1] : 0;
  int letters = 0;
  auto put = [&](int letter) {
    if (text && first + letters < text_room) text[first + letters] = letter;
    ++letters;
  };
  if (index < runs) {
    int earlier = 0;  // runs of the same mask before this one, up to 3
    while (earlier < min(3, index) && ends[index - earlier - 1] != pixels) ++earlier;
    int value = ends[index] - (earlier ? ends[index - 1] : 0);
    if (earlier == 3) value -= ends[index - 2] - ends[index - 3];
    for (bool more = true; more;) {
      const int group = value & 31;
      value >>= 5;
      more = value != (group & 16 ? -1 : 0);
      put(48 + group + 32 * more);
    }
  }
  if (!text) places[index] = letters;
}
