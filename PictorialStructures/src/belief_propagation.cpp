#include "belief_propagation.h"

#include <algorithm>
#include <limits>
#include <memory>

#include "range_minimum.h"

namespace pictorial {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

float minimum_of(const float* values, std::size_t count) {
  constexpr std::size_t kLanes = 32;
  std::array<float, kLanes> lanes;
  lanes.fill(kInfinity);
  const std::size_t whole = count / kLanes * kLanes;
  for (std::size_t start = 0; start < whole; start += kLanes) {
    for (std::size_t n = 0; n < kLanes; ++n) lanes[n] = std::min(lanes[n], values[start + n]);
  }
  for (std::size_t n = whole; n < count; ++n) lanes[0] = std::min(lanes[0], values[n]);
  return *std::min_element(lanes.begin(), lanes.end());
}

// One part's costs, or a message to it.
struct States {
  float* placed;
  float* absent;
};

class Messenger {
 public:
  Messenger(const Tree& tree, const Costs& costs)
      : violation_(tree.violation), costs_(costs), whole_{{}, costs.size} {}

  std::size_t count() const { return whole_.count(); }

  States of(int part) const { return {costs_.placed + part * count(), costs_.absent + part}; }

  // For each state of the receiver, the sender's least cost with the edge's. `to` may be `from`.
  void send(const States& from, const Index3& low, const Index3& high, const States& to) const {
    const float anywhere = minimum_of(from.placed, count());
    const float outside_box = std::min(anywhere + violation_, *from.absent);
    *to.absent = std::min(anywhere, *from.absent);
    range_minimum(from.placed, costs_.size, low, high, to.placed);
    for (std::size_t n = 0; n < count(); ++n) to.placed[n] = std::min(to.placed[n], outside_box);
  }

  void add(const States& message, const States& to) const {
    for (std::size_t n = 0; n < count(); ++n) to.placed[n] += message.placed[n];
    *to.absent += *message.absent;
  }

  // The best state of a part whose parent is at `parent`, or is absent, or does not exist.
  std::optional<Index3> choose(int part, const std::optional<Index3>& parent,
                               const Edge& edge) const {
    const States states = of(part);
    Index3 low{}, end = costs_.size;
    for (int axis = 0; parent && axis < 3; ++axis) {
      low[axis] = std::clamp((*parent)[axis] + edge.low[axis], 0, end[axis]);
      end[axis] = std::clamp((*parent)[axis] + edge.high[axis] + 1, 0, end[axis]);
    }
    const Best inside = best_between(states.placed, low, end);
    const float violating = parent ? minimum_of(states.placed, count()) + violation_ : kInfinity;
    if (*states.absent < std::min(inside.cost, violating)) return {};
    return inside.cost <= violating ? inside.at : best_between(states.placed, {}, costs_.size).at;
  }

 private:
  struct Best {
    float cost = kInfinity;
    Index3 at{};
  };

  Best best_between(const float* values, const Index3& low, const Index3& end) const {
    Best best;
    for (int k = low[2]; k < end[2]; ++k) {
      for (int j = low[1]; j < end[1]; ++j) {
        const float* row = values + whole_.row(j, k);
        for (int i = low[0]; i < end[0]; ++i) {
          if (row[i] < best.cost) best = {row[i], {i, j, k}};
        }
      }
    }
    return best;
  }

  float violation_;
  Costs costs_;
  Box whole_;
};

}  // namespace

Placement collect(const Tree& tree, const Costs& costs) {
  const Messenger messenger(tree, costs);
  const std::unique_ptr<float[]> scratch(new float[messenger.count() + 1]);
  const States message{scratch.get(), scratch.get() + messenger.count()};
  for (auto edge = tree.edges.rbegin(); edge != tree.edges.rend(); ++edge) {
    messenger.send(messenger.of(edge->child), edge->low, edge->high, message);
    messenger.add(message, messenger.of(edge->parent));
  }
  Placement placement(costs.parts);
  const int root = tree.edges.empty() ? 0 : tree.edges[0].parent;
  placement[root] = messenger.choose(root, {}, {});
  for (const Edge& edge : tree.edges) {
    placement[edge.child] = messenger.choose(edge.child, placement[edge.parent], edge);
  }
  return placement;
}

void distribute(const Tree& tree, const Costs& costs) {
  const Messenger messenger(tree, costs);
  const std::unique_ptr<float[]> scratch(new float[messenger.count() + 1]);
  const States message{scratch.get(), scratch.get() + messenger.count()};
  const auto negated = [](const Index3& v) { return Index3{-v[0], -v[1], -v[2]}; };
  for (const Edge& edge : tree.edges) {
    // The parent's min-marginal, without what this child told it. Computing that message again
    // is cheaper than the memory to keep it.
    const States parent = messenger.of(edge.parent), child = messenger.of(edge.child);
    messenger.send(child, edge.low, edge.high, message);
    for (std::size_t n = 0; n < messenger.count(); ++n) {
      message.placed[n] = parent.placed[n] - message.placed[n];
    }
    *message.absent = *parent.absent - *message.absent;
    messenger.send(message, negated(edge.high), negated(edge.low), message);
    messenger.add(message, child);
  }
}

}  // namespace pictorial
