#include "hough.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "vectorise.h"

namespace forest {
namespace {

constexpr int kMaxShifts = 12;
constexpr float kSettled = 0.02f;  // bandwidths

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

constexpr std::size_t kLanes = 8;

// Votes in units of the bandwidth, about some point. Unused lanes have no weight.
struct Lanes {
  float along[3][kLanes], weight[kLanes];
};

// The kernel's sum of the weights at a place, after its sum of their pulls along each axis. Each
// lane keeps sums of its own, so the order of additions is the same with and without vectors.
VECTORISED std::array<float, 4> pull_at(const std::vector<Lanes>& votes, const Vec3 place) {
  float sums[4][kLanes] = {};
  for (const Lanes& own : votes) {
    KEEP_LOOP for (std::size_t i = 0; i < kLanes; ++i) {
      const float x = own.along[0][i] - place[0], y = own.along[1][i] - place[1],
                  z = own.along[2][i] - place[2];
      const float weight = own.weight[i] * bell(x * x + y * y + z * z);
      sums[0][i] += weight * x;
      sums[1][i] += weight * y;
      sums[2][i] += weight * z;
      sums[3][i] += weight;
    }
  }
  std::array<float, 4> totals{};
  for (std::size_t i = 0; i < kLanes; ++i) {
    for (int s = 0; s < 4; ++s) totals[s] += sums[s][i];
  }
  return totals;
}

Peak climb(const std::vector<Vote>& votes, const Vec3& start, const Vec3& bandwidth) {
  constexpr float kReach = kKernelReach + 1;
  const Vec3 scale{1 / bandwidth[0], 1 / bandwidth[1], 1 / bandwidth[2]};
  std::vector<Lanes> nearby(votes.size() / kLanes + 1);
  std::size_t count = 0;
  double total = 0;
  for (const Vote& vote : votes) {
    total += vote.weight;
    Lanes& own = nearby[count / kLanes];
    float distance = 0;
    for (int a = 0; a < 3; ++a) {
      const float step = own.along[a][count % kLanes] = (vote.position[a] - start[a]) * scale[a];
      distance += step * step;
    }
    own.weight[count % kLanes] = vote.weight;
    count += distance < kReach * kReach;
  }
  nearby.resize(count / kLanes + 1);
  nearby.back().weight[count % kLanes] = 0;

  Vec3 place{};
  Peak peak{start, 0, 0};
  for (int shift = 0; shift < kMaxShifts; ++shift) {
    const std::array<float, 4> sums = pull_at(nearby, place);
    peak.height = sums[3];
    if (!(peak.height > 0)) return peak;
    float moved = 0;
    for (int a = 0; a < 3; ++a) {
      const float step = sums[a] / peak.height;
      place[a] += step;
      moved += step * step;
      peak.position[a] = start[a] + place[a] * bandwidth[a];
    }
    if (moved < kSettled * kSettled) break;
  }
  peak.support = static_cast<float>(peak.height / total);
  return peak;
}

}  // namespace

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
