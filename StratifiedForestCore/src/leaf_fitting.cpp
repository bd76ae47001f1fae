#include "leaf_fitting.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace forest {
namespace {

constexpr double kLeastSpread = 0.25;  // half a unit, squared
// A node's spread starts from its parent's, which counts as this many samples.
constexpr double kPriorSamples = 4;
constexpr std::size_t kMedoidSamples = 64;

using RowsByNode = std::vector<std::vector<Row>>;

std::size_t leaf_of(const Samples& samples, const std::vector<Node>& nodes, Row row) {
  std::size_t at = 0;
  while (nodes[at].child != 0) {
    const Node& node = nodes[at];
    at += node.child + (samples.feature(row, {node.first, node.second}) >= node.threshold);
  }
  return at;
}

// The patch nearest the mean patch, which is the one of least summed Hamming distance.
const std::uint8_t* medoid_patch(const Samples& samples, const std::vector<Row>& rows) {
  std::vector<const std::uint8_t*> patches;
  const std::size_t count = std::min(rows.size(), kMedoidSamples);
  for (std::size_t n = 0; n < count; ++n) {
    patches.push_back(samples.patch(rows[n * rows.size() / count]));
  }
  // What setting a bit adds to the summed distance.
  std::vector<int> costs(samples.patch_bits, static_cast<int>(count));
  for (const std::uint8_t* patch : patches) {
    for (int bit = 0; bit < samples.patch_bits; ++bit) costs[bit] -= 2 * patch_bit(patch, bit);
  }
  const std::uint8_t* best = nullptr;
  int least = std::numeric_limits<int>::max();
  for (const std::uint8_t* patch : patches) {
    int cost = 0;
    for (int bit = 0; bit < samples.patch_bits; ++bit) cost += costs[bit] * patch_bit(patch, bit);
    if (cost < least) least = cost, best = patch;
  }
  return best;
}

void append_surface_and_pose(const Samples& samples, const std::vector<Row>& rows, Leaves& leaves) {
  std::vector<double> pose(samples.pose_columns);
  double on_surface = 0;
  for (const Row row : rows) {
    if (!samples.on_surface[row]) continue;
    ++on_surface;
    for (int c = 0; c < samples.pose_columns; ++c) pose[c] += samples.pose(row)[c];
  }
  for (const double sum : pose) {
    leaves.poses.push_back(static_cast<float>(sum / std::max(on_surface, 1.0)));
  }
  leaves.surface_shares.push_back(static_cast<float>(on_surface / rows.size()));
  if (samples.patch_bits > 0) {
    const std::uint8_t* patch = medoid_patch(samples, rows);
    leaves.patches.insert(leaves.patches.end(), patch, patch + patch_bytes(samples.patch_bits));
  }
}

// Count, sum and sum of squares of some samples' offsets to one landmark.
struct Moments {
  double count = 0, squares = 0;
  std::array<double, 3> sum{};

  void add(const float* offset) {
    ++count;
    for (int a = 0; a < 3; ++a) {
      sum[a] += offset[a];
      squares += double{offset[a]} * offset[a];
    }
  }

  Moments plus(const Moments& other, double sign = 1) const {
    Moments both{count + sign * other.count, squares + sign * other.squares, sum};
    for (int a = 0; a < 3; ++a) both.sum[a] += sign * other.sum[a];
    return both;
  }

  Vec3 mean() const {
    return {static_cast<float>(sum[0] / count), static_cast<float>(sum[1] / count),
            static_cast<float>(sum[2] / count)};
  }

  double squared_distance_to(const Vec3& point) const {
    double total = squares;
    for (int a = 0; a < 3; ++a) total += point[a] * (count * point[a] - 2 * sum[a]);
    return total;
  }
};

struct Misses {
  double count = 0, squares = 0;

  // How far some samples are from the mean of others.
  void add(const Moments& own, const Moments& others) {
    if (others.count == 0) return;
    count += own.count;
    squares += own.squared_distance_to(others.mean());
  }
};

// Each node's rows must be in the order of their subjects.
void fit_votes(const Samples& samples, const std::vector<Node>& nodes,
               const std::vector<std::size_t>& leaf_nodes, const RowsByNode& rows, int landmark,
               Leaves& leaves) {
  std::vector<Misses> misses(nodes.size());
  std::vector<double> own_spreads(leaf_nodes.size(), -1);
  std::vector<Moments> moments(nodes.size()), by_subject;
  for (std::size_t leaf = 0; leaf < leaf_nodes.size(); ++leaf) {
    Moments& all = moments[leaf_nodes[leaf]];
    by_subject.clear();
    int subject = -1;
    for (const Row row : rows[leaf_nodes[leaf]]) {
      const float* offset = samples.offset(row, landmark);
      if (!offset) continue;
      if (std::exchange(subject, samples.subject(row)) != samples.subject(row)) {
        by_subject.emplace_back();
      }
      by_subject.back().add(offset);
      all.add(offset);
    }
    if (all.count == 0) continue;
    const Vec3 mean = all.mean();
    std::copy_n(mean.begin(), 3, &leaves.offsets[(leaf * samples.landmark_count + landmark) * 3]);
    own_spreads[leaf] = std::max(all.squared_distance_to(mean) / all.count, kLeastSpread);
    for (const Moments& own : by_subject) misses[leaf_nodes[leaf]].add(own, all.plus(own, -1));
  }
  for (std::size_t at = nodes.size(); at-- > 0;) {
    if (nodes[at].child == 0) continue;
    const std::size_t left = at + nodes[at].child, right = left + 1;
    moments[at] = moments[left].plus(moments[right]);
    // A leaf of one subject is measured against its sibling.
    if (misses[left].count == 0) misses[left].add(moments[left], moments[right]);
    if (misses[right].count == 0) misses[right].add(moments[right], moments[left]);
    misses[at] = {misses[left].count + misses[right].count,
                  misses[left].squares + misses[right].squares};
  }
  std::vector<double> spreads(nodes.size());
  spreads[0] = misses[0].squares / std::max(misses[0].count, 1.0);
  for (std::size_t at = 0; at < nodes.size(); ++at) {
    if (nodes[at].child == 0) continue;
    for (const std::size_t child : {at + nodes[at].child, at + nodes[at].child + 1}) {
      spreads[child] = (misses[child].squares + kPriorSamples * spreads[at]) /
                       (misses[child].count + kPriorSamples);
    }
  }
  for (std::size_t leaf = 0; leaf < leaf_nodes.size(); ++leaf) {
    if (own_spreads[leaf] < 0) continue;
    leaves.spreads[leaf * samples.landmark_count + landmark] =
        static_cast<float>(std::max(spreads[leaf_nodes[leaf]], own_spreads[leaf]));
  }
}

}  // namespace

Leaves fit_leaves(const Samples& samples, const std::vector<Node>& nodes,
                  const std::uint8_t* subject_in_bag) {
  RowsByNode in_bag(nodes.size());
  for (Row row = 0; row < samples.count; ++row) {
    if (subject_in_bag[samples.subject(row)]) in_bag[leaf_of(samples, nodes, row)].push_back(row);
  }
  for (std::vector<Row>& rows : in_bag) {
    std::stable_sort(rows.begin(), rows.end(),
                     [&](Row a, Row b) { return samples.subject(a) < samples.subject(b); });
  }
  Leaves leaves;
  std::vector<std::size_t> leaf_nodes;
  for (std::size_t at = 0; at < nodes.size(); ++at) {
    if (nodes[at].child != 0) continue;
    leaf_nodes.push_back(at);
    append_surface_and_pose(samples, in_bag[at], leaves);
  }
  leaves.spreads.resize(leaf_nodes.size() * samples.landmark_count);
  leaves.offsets.resize(leaves.spreads.size() * 3);
  for (int landmark = 0; landmark < samples.landmark_count; ++landmark) {
    fit_votes(samples, nodes, leaf_nodes, in_bag, landmark, leaves);
  }
  return leaves;
}

}  // namespace forest
