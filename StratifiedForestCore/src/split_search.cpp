#include "split_search.h"

#include <algorithm>
#include <utility>

namespace forest {
namespace {

constexpr int kBins = 8;
constexpr float kLeastGain = 1e-4f;  // above the rounding error of the sums

void add(const float* from, int width, float* to) {
  for (int start = 0; start < width; start += kBlock) {
    float block[kBlock];
    for (int i = 0; i < kBlock; ++i) block[i] = to[start + i] + from[start + i];
    std::copy_n(block, kBlock, to + start);
  }
}

bool has_enough_subjects(const Samples& samples, const std::vector<Row>& rows, const int* values,
                         int threshold, int least) {
  if (least <= 1) return true;
  std::vector<std::uint8_t> seen(2 * static_cast<std::size_t>(samples.subject_count));
  int counts[2] = {0, 0};
  for (std::size_t n = 0; n < rows.size(); ++n) {
    const int side = values[n] >= threshold;
    counts[side] += !std::exchange(seen[2 * samples.subject(rows[n]) + side], std::uint8_t{1});
  }
  return std::min(counts[0], counts[1]) >= least;
}

}  // namespace

std::optional<Split> find_split(const Samples& samples, const std::vector<Row>& rows,
                                const std::vector<Feature>& features, const ChildLimits& least,
                                Objective& objective, Random& random) {
  const int count = static_cast<int>(rows.size());
  Statistics statistics;
  if (count < 2 * least.samples || !objective.describe(rows, random, statistics)) return {};
  const int width = statistics.width;
  const std::vector<float> total = statistics.total();
  const float parent = objective.impurity(total.data());

  // Sample by sample, so that each sample's probes are fetched from memory once.
  std::vector<int> all_values(features.size() * count);  // [feature][sample]
  for (int n = 0; n < count; ++n) {
    for (std::size_t f = 0; f < features.size(); ++f) {
      all_values[f * count + n] = samples.feature(rows[n], features[f]);
    }
  }

  std::optional<Split> best;
  std::vector<float> bins(kBins * width), left(width), right(width);
  for (std::size_t f = 0; f < features.size(); ++f) {
    const int* values = &all_values[f * count];
    int low = values[0], high = values[0];
    for (int n = 0; n < count; ++n) {
      low = std::min(low, values[n]);
      high = std::max(high, values[n]);
    }
    if (low == high) continue;
    const int bin_width = (high - low) / kBins + 1;
    const int reciprocal = 65536 / bin_width + 1;  // exact, as values span less than 512
    int counts[kBins] = {};
    std::fill(bins.begin(), bins.end(), 0.0f);
    for (int n = 0; n < count; ++n) {
      const int bin = ((values[n] - low) * reciprocal) >> 16;
      ++counts[bin];
      add(statistics.of(n), width, &bins[bin * width]);
    }

    std::fill(left.begin(), left.end(), 0.0f);
    for (int bin = 0, left_count = 0; bin + 1 < kBins; ++bin) {
      if (counts[bin] == 0) continue;
      left_count += counts[bin];
      add(&bins[bin * width], width, left.data());
      if (std::min(left_count, count - left_count) < least.samples) continue;
      for (int i = 0; i < width; ++i) right[i] = total[i] - left[i];
      const float gain =
          (parent - objective.impurity(left.data()) - objective.impurity(right.data())) /
          static_cast<float>(count);
      const int threshold = low + (bin + 1) * bin_width;
      if (gain > (best ? best->gain : kLeastGain) &&
          has_enough_subjects(samples, rows, values, threshold, least.subjects)) {
        best = Split{features[f], threshold, gain};
      }
    }
  }
  return best;
}

}  // namespace forest
