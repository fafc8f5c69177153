// Finds the cheapest assignment by shortest augmenting paths (Jonker and Volgenant, 1987).

constexpr int kWarp = 32, kMostColumns = 1024;
enum State : char { kOpen, kScanned, kTaken };

// costs: [problems, rows, columns], finite. turns, chosen: [problems, rows], where `chosen` comes
// filled with -1. The first warp of a block solves one problem, and each lane owns every 32nd
// column.
extern "C" __global__ void assign(const float* costs, const long long* turns, long long* chosen,
                                  int rows, int columns, int turn_count) {
  __shared__ double prices[kMostColumns], distances[kMostColumns];
  __shared__ int owners[kMostColumns], reached_from[kMostColumns];
  __shared__ State states[kMostColumns];
  const int lane = threadIdx.x;
  if (lane >= kWarp) return;
  const long long first = (long long)blockIdx.x * rows;
  costs += first * columns, turns += first, chosen += first;
  const double far = 1e300;

  for (int j = lane; j < columns; j += kWarp) owners[j] = -1, prices[j] = 0;
  int left = columns;
  for (int turn = 0; turn < turn_count; ++turn) {
    for (int start = 0; start < rows && left; ++start) {
      if (turns[start] != turn) continue;
      for (int j = lane; j < columns; j += kWarp) {
        states[j] = owners[j] >= 0 && turns[owners[j]] < turn ? kTaken : kOpen;
        distances[j] = far;
      }

      // Dijkstra's search from the new row, until it meets a column that has no row.
      int row = start, nearest;
      double offset = 0, least;
      while (true) {
        least = far, nearest = columns;
        for (int j = lane; j < columns; j += kWarp) {
          if (states[j] != kOpen) continue;
          const double distance = offset + costs[row * columns + j] - prices[j];
          if (distance < distances[j]) distances[j] = distance, reached_from[j] = row;
          if (distances[j] < least) least = distances[j], nearest = j;
        }
        for (int lanes = kWarp / 2; lanes; lanes /= 2) {
          const double distance = __shfl_xor_sync(~0u, least, lanes);
          const int j = __shfl_xor_sync(~0u, nearest, lanes);
          if (distance < least || (distance == least && j < nearest)) least = distance, nearest = j;
        }
        __syncwarp();
        if (owners[nearest] < 0) break;
        if (nearest % kWarp == lane) states[nearest] = kScanned;
        row = owners[nearest];
        offset = least - (costs[row * columns + nearest] - prices[nearest]);
      }

      __syncwarp();
      for (int j = lane; j < columns; j += kWarp) {
        if (states[j] == kScanned) prices[j] -= least - distances[j];
      }
      // Each row on the path moves to the column that it reached, and frees its own.
      for (int j = nearest; lane == 0 && j >= 0;) {
        const int mover = reached_from[j], freed = chosen[mover];
        owners[j] = mover, chosen[mover] = j, j = freed;
      }
      __syncwarp();
      --left;
    }
  }
}
