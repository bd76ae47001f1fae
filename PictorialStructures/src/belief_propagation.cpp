#include "belief_propagation.h"

#include <algorithm>
#include <functional>

#include "lowest_costs.h"
#include "range_minimum.h"

namespace pictorial {
namespace {

// For each state of an edge's receiver, the sender's least cost with the edge's. That is `base`
// wherever the box holds no good place for the sender, which is most of a scan.
struct Message {
  float base;
  float absent;  // relative to the base, as are the values
  Box region;
  Box storage;  // of the values; it starts where the region does
  std::vector<float> values;

  template <typename Combine>
  void apply(float* placed, const Box& whole, const Combine& combine) const {
    for (int k = 0; k < region.size[2]; ++k) {
      for (int j = 0; j < region.size[1]; ++j) {
        float* to = placed + whole.row(region.start[1] + j, region.start[2] + k) + region.start[0];
        const float* from = &values[storage.row(j, k)];
        for (int i = 0; i < region.size[0]; ++i) to[i] = combine(to[i], std::min(from[i], 0.0f));
      }
    }
  }
};

// The voxels of `whole` that lie from `low` to `high` beyond some voxel of `box`.
Box reached(const Box& box, const Index3& low, const Index3& high, const Box& whole) {
  Box result;
  for (int axis = 0; axis < 3; ++axis) {
    result.start[axis] = std::max(box.start[axis] + low[axis], 0);
    const int end = std::min(box.start[axis] + box.size[axis] + high[axis], whole.size[axis]);
    result.size[axis] = end - result.start[axis];
    if (box.size[axis] <= 0 || result.size[axis] <= 0) return {};
  }
  return result;
}

Index3 negated(const Index3& v) { return {-v[0], -v[1], -v[2]}; }

class Messenger {
 public:
  Messenger(const Tree& tree, const Costs& costs)
      : violation_(tree.violation), costs_(costs), whole_{{}, costs.size} {}

  const Box& whole() const { return whole_; }

  float* placed(int part) const { return costs_.placed + part * whole_.count(); }

  // `low` and `high` bound the sender's offset from the receiver.
  Message send(const LowestCosts& from, float absent, Index3 low, Index3 high) const {
    Message message;
    message.base = std::min(from.best().cost + violation_, absent);
    message.absent = std::min(from.best().cost, absent) - message.base;
    const Box good = from.box_below(message.base);
    message.region = message.storage = reached(good, negated(high), negated(low), whole_);
    if (message.region.count() == 0) return message;

    for (int axis = 0; axis < 3; ++axis) {
      message.storage.size[axis] = std::max(good.size[axis], message.region.size[axis]);
      low[axis] += message.region.start[axis] - good.start[axis];
      high[axis] += message.region.start[axis] - good.start[axis];
    }
    message.values.resize(message.storage.count());
    for (int k = 0; k < good.size[2]; ++k) {
      for (int j = 0; j < good.size[1]; ++j) {
        const float* row = from.row(good.start[1] + j, good.start[2] + k) + good.start[0];
        std::transform(row, row + good.size[0], &message.values[message.storage.row(j, k)],
                       [base = message.base](float cost) { return cost - base; });
      }
    }
    range_minimum(message.values.data(), message.storage.size, low, high, message.values.data());
    return message;
  }

  // Without its base, which is the same for all of the part's states and so changes no choice.
  void add(const Message& message, int part) const {
    message.apply(placed(part), whole_, std::plus());
    costs_.absent[part] += message.absent;
  }

  void raise(int part, float amount) const {
    std::for_each(placed(part), placed(part + 1), [amount](float& cost) { cost += amount; });
    costs_.absent[part] += amount;
  }

  // The best state of a part whose parent is at `parent`, or is absent, or does not exist.
  std::optional<Index3> choose(int part, Best anywhere, const std::optional<Index3>& parent,
                               const Edge& edge) const {
    Best best = anywhere;
    if (parent) {
      const Box box = reached({*parent, {1, 1, 1}}, edge.low, edge.high, whole_);
      anywhere.cost += violation_;
      best = best_in(placed(part), whole_, box);
      if (anywhere.cost < best.cost) best = anywhere;
    }
    if (costs_.absent[part] < best.cost) return {};
    return best.at;
  }

 private:
  float violation_;
  Costs costs_;
  Box whole_;
};

// Turns the least costs of subtrees, less `left_out` in all, into min-marginals.
void distribute(const Tree& tree, const Costs& costs, int root, float left_out) {
  const Messenger messenger(tree, costs);
  const Box& whole = messenger.whole();
  messenger.raise(root, left_out);
  std::vector<float> rest;
  for (const Edge& edge : tree.edges) {
    // The parent's min-marginal, without what this child told it. Computing that message again
    // is cheaper than the memory to keep it.
    const Message told = messenger.send({messenger.placed(edge.child), whole},
                                        costs.absent[edge.child], edge.low, edge.high);
    rest.assign(messenger.placed(edge.parent), messenger.placed(edge.parent + 1));
    told.apply(rest.data(), whole, std::minus());
    const Message answer =
        messenger.send({rest.data(), whole}, costs.absent[edge.parent] - told.absent,
                       negated(edge.high), negated(edge.low));
    messenger.add(answer, edge.child);
    messenger.raise(edge.child, answer.base - told.base);
  }
}

}  // namespace

Placement propagate(const Tree& tree, const Costs& costs, bool marginals) {
  const Messenger messenger(tree, costs);
  std::vector<Best> anywhere(costs.parts);
  float left_out = 0;
  for (auto edge = tree.edges.rbegin(); edge != tree.edges.rend(); ++edge) {
    const LowestCosts child(messenger.placed(edge->child), messenger.whole());
    const Message message = messenger.send(child, costs.absent[edge->child], edge->low, edge->high);
    messenger.add(message, edge->parent);
    anywhere[edge->child] = child.best();
    left_out += message.base;
  }
  Placement placement(costs.parts);
  const int root = tree.edges.empty() ? 0 : tree.edges[0].parent;
  anywhere[root] = LowestCosts(messenger.placed(root), messenger.whole()).best();
  placement[root] = messenger.choose(root, anywhere[root], {}, {});
  for (const Edge& edge : tree.edges) {
    placement[edge.child] =
        messenger.choose(edge.child, anywhere[edge.child], placement[edge.parent], edge);
  }
  if (marginals) distribute(tree, costs, root, left_out);
  return placement;
}

}  // namespace pictorial
