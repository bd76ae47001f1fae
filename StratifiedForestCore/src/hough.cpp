#include "hough.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace forest {
namespace {

constexpr float kKernelReach = 3.5f;  // bandwidths; the kernel is 0.002 there
constexpr int kMaxShifts = 12;
constexpr float kSettled = 0.02f;  // bandwidths

float squared_distance(const Vec3& a, const Vec3& b, const Vec3& bandwidth) {
  float total = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const float step = (a[axis] - b[axis]) / bandwidth[axis];
    total += step * step;
  }
  return total;
}

bool on_grid(const Vec3& position, const Index3& size) {
  bool inside = true;
  for (int axis = 0; axis < 3; ++axis) {
    inside &= position[axis] >= 0 && position[axis] <= static_cast<float>(size[axis] - 1);
  }
  return inside;
}

// The centres of the heavier cells of a histogram, each with the weight in and around it.
std::vector<Vote> dense_cells(const std::vector<Vote>& votes, const Vec3& bandwidth,
                              const Index3& size) {
  Vec3 low{1e9f, 1e9f, 1e9f}, high{-1, -1, -1}, cell;
  for (const Vote& vote : votes) {
    if (!on_grid(vote.position, size)) continue;
    for (int axis = 0; axis < 3; ++axis) {
      low[axis] = std::min(low[axis], vote.position[axis]);
      high[axis] = std::max(high[axis], vote.position[axis]);
    }
  }
  if (high[0] < 0) return {};
  // One empty cell on every side saves testing the neighbours' bounds.
  const auto cell_of = [&](const Vec3& position, int axis) {
    return static_cast<int>((position[axis] - low[axis]) / cell[axis]) + 1;
  };
  Index3 cells;
  for (int axis = 0; axis < 3; ++axis) {
    cell[axis] = std::max(bandwidth[axis], 0.5f);
    cells[axis] = cell_of(high, axis) + 2;
  }
  std::vector<float> weights(voxel_count(cells));
  std::vector<Index3> used;
  float heaviest = 0;
  for (const Vote& vote : votes) {
    if (!on_grid(vote.position, size)) continue;
    const Index3 at{cell_of(vote.position, 0), cell_of(vote.position, 1),
                    cell_of(vote.position, 2)};
    float& weight = weights[flat_index(cells, at[0], at[1], at[2])];
    if (weight == 0) used.push_back(at);
    heaviest = std::max(heaviest, weight += vote.weight);
  }

  constexpr float kTaps[3] = {0.6f, 1.0f, 0.6f};  // the kernel, one bandwidth apart
  std::vector<Vote> dense;
  for (const Index3& at : used) {
    if (weights[flat_index(cells, at[0], at[1], at[2])] < 0.15f * heaviest) continue;
    float density = 0;
    for (int k = 0; k < 3; ++k) {
      for (int j = 0; j < 3; ++j) {
        const float* row = &weights[flat_index(cells, at[0] - 1, at[1] + j - 1, at[2] + k - 1)];
        density += kTaps[k] * kTaps[j] * (kTaps[0] * (row[0] + row[2]) + row[1]);
      }
    }
    Vec3 centre;
    for (int a = 0; a < 3; ++a) centre[a] = low[a] + (static_cast<float>(at[a]) - 0.5f) * cell[a];
    dense.push_back({centre, density});
  }
  return dense;
}

Peak climb(const std::vector<Vote>& votes, const Vec3& start, const Vec3& bandwidth) {
  std::vector<Vote> nearby;
  double total = 0;
  for (const Vote& vote : votes) {
    total += vote.weight;
    constexpr float kReach = kKernelReach + 1;
    if (squared_distance(vote.position, start, bandwidth) < kReach * kReach) nearby.push_back(vote);
  }
  Peak peak{start, 0, 0};
  for (int shift = 0; shift < kMaxShifts; ++shift) {
    const Vec3 from = peak.position;
    Vec3 pull{};
    peak.height = 0;
    for (const Vote& vote : nearby) {
      const float weight = vote.weight * kernel(vote.position, from, bandwidth);
      peak.height += weight;
      for (int axis = 0; axis < 3; ++axis)
        pull[axis] += weight * (vote.position[axis] - from[axis]);
    }
    if (peak.height <= 0) return peak;
    for (int axis = 0; axis < 3; ++axis) peak.position[axis] += pull[axis] / peak.height;
    if (squared_distance(peak.position, from, bandwidth) < kSettled * kSettled) break;
  }
  peak.support = static_cast<float>(peak.height / total);
  return peak;
}

}  // namespace

float kernel(const Vec3& a, const Vec3& b, const Vec3& bandwidth) {
  const float distance = squared_distance(a, b, bandwidth);
  return distance < kKernelReach * kKernelReach ? std::exp(-0.5f * distance) : 0.0f;
}

std::vector<Peak> find_peaks(const std::vector<Vote>& votes, const Vec3& bandwidth,
                             const Index3& size, int count) {
  constexpr float kNone = std::numeric_limits<float>::quiet_NaN();
  std::vector<Peak> peaks(count, Peak{{kNone, kNone, kNone}, 0, 0});
  std::vector<Vote> cells = dense_cells(votes, bandwidth, size);
  for (Peak& peak : peaks) {
    if (cells.empty()) break;
    const auto lighter = [](const Vote& a, const Vote& b) { return a.weight < b.weight; };
    const Vec3 start = std::max_element(cells.begin(), cells.end(), lighter)->position;
    peak = climb(votes, start, bandwidth);
    const auto taken = [&](const Vote& cell) {
      return kernel(cell.position, start, bandwidth) > 0;
    };
    cells.erase(std::remove_if(cells.begin(), cells.end(), taken), cells.end());
  }
  return peaks;
}

void hough_map(const std::vector<Vote>& votes, const Vec3& bandwidth, const Index3& size,
               float* map) {
  std::vector<float> taps[3];
  for (const Vote& vote : votes) {
    Index3 first;
    for (int axis = 0; axis < 3; ++axis) {
      const float centre = vote.position[axis], reach = kKernelReach * bandwidth[axis];
      const auto clamped = [&](float index) {
        return static_cast<int>(std::clamp(std::ceil(index), 0.0f, static_cast<float>(size[axis])));
      };
      first[axis] = clamped(centre - reach);
      taps[axis].clear();
      for (int at = first[axis], end = clamped(centre + reach); at < end; ++at) {
        const float step = (static_cast<float>(at) - centre) / bandwidth[axis];
        taps[axis].push_back(std::exp(-0.5f * step * step));
      }
    }
    int k = first[2];
    for (const float along_k : taps[2]) {
      int j = first[1];
      for (const float along_j : taps[1]) {
        float* row = map + flat_index(size, first[0], j++, k);
        const float weight = vote.weight * along_k * along_j;
        for (std::size_t i = 0; i < taps[0].size(); ++i) row[i] += weight * taps[0][i];
      }
      ++k;
    }
  }
}

}  // namespace forest
