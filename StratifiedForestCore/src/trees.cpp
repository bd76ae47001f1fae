#include "trees.h"

#include <memory>
#include <utility>

#include "parallel.h"

namespace forest {
namespace {

constexpr std::size_t kBatch = 256, kTask = 4096;
constexpr std::size_t kLeastCrowd = 48;
constexpr int kFirstSteps = 5, kLaterSteps = 3;  // boosted trees are five deep

struct Voter {
  std::int32_t voxel, slot;
};

struct Walker {
  const std::uint8_t* voter;
  std::int32_t node, slot;
};

// Finds leaves, and writes each one's number to its walker's slot. Nothing branches on the data, so
// the processor overlaps the reads of many walkers.
class Traversal {
 public:
  Traversal(const Trees& trees, const Sources& sources, const std::uint8_t* voxels,
            std::int32_t* leaves)
      : trees_(trees), sources_(sources), voxels_(voxels), leaves_(leaves) {}

  // While many voters are at one node, its test is read once for all. `spare` is as long as
  // `crowd`.
  void descend(std::int32_t at, Voter* crowd, Voter* spare, std::size_t count) {
    while (count >= kLeastCrowd && trees_.nodes[at].child != 0) {
      const std::size_t left = part(trees_.nodes[at], crowd, count, spare);
      std::swap(crowd, spare);
      at += trees_.nodes[at].child;
      // Calling itself for the lesser side bounds the stack, however deep the tree.
      if (2 * left < count) {
        descend(at++, crowd, spare, left);
        crowd += left, spare += left, count -= left;
      } else {
        descend(at + 1, crowd + left, spare + left, count - left);
        count = left;
      }
    }
    if (trees_.nodes[at].child == 0) {
      for (std::size_t n = 0; n < count; ++n) leaves_[crowd[n].slot] = trees_.leaf_numbers[at];
      return;
    }
    if (waiting_ + count > kBatch) finish();
    for (std::size_t n = 0; n < count; ++n)
      batch_[waiting_++] = {voxels_ + crowd[n].voxel, at, crowd[n].slot};
  }

  // Takes the stragglers one step at a time. Those in a leaf stay there, and are dropped now and
  // then.
  void finish() {
    const Node* nodes = trees_.nodes.data();
    std::size_t count = std::exchange(waiting_, 0);
    for (int steps = kFirstSteps; count > 0; steps = kLaterSteps) {
      for (int step = 0; step < steps; ++step) advance(nodes, batch_, count);
      bool goes_on[kBatch];
      for (std::size_t n = 0; n < count; ++n) {
        leaves_[batch_[n].slot] = trees_.leaf_numbers[batch_[n].node];
        goes_on[n] = nodes[batch_[n].node].child != 0;
      }
      std::size_t kept = 0;
      for (std::size_t n = 0; n < count; ++n) {
        batch_[kept] = batch_[n];
        kept += goes_on[n];
      }
      count = kept;
    }
  }

 private:
  bool goes_right(const Node& node, const std::uint8_t* voter) const {
    return sources_.read(voter, node.first) - sources_.read(voter, node.second) >= node.threshold;
  }

  // Those who go left fill `parted` from its start, and are counted; the others, from its end.
  std::size_t part(const Node node, const Voter* __restrict crowd, std::size_t count,
                   Voter* __restrict parted) const {
    std::size_t left = 0;
    for (std::size_t n = 0; n < count; ++n) {
      const bool is_left = !goes_right(node, voxels_ + crowd[n].voxel);
      parted[left] = parted[count - 1 - n + left] = crowd[n];
      left += is_left;
    }
    return left;
  }

  void advance(const Node* nodes, Walker* __restrict walkers, std::size_t count) const {
    for (Walker* walker = walkers; walker != walkers + count; ++walker) {
      const Node& node = nodes[walker->node];
      walker->node += node.child + goes_right(node, walker->voter);
    }
  }

  const Trees& trees_;
  const Sources& sources_;
  const std::uint8_t* voxels_;
  std::int32_t* leaves_;
  Walker batch_[kBatch];
  std::size_t waiting_ = 0;
};

}  // namespace

void number_leaves(Trees& trees) {
  trees.leaf_count = 0;
  for (Node& node : trees.nodes) {
    trees.leaf_numbers.push_back(trees.leaf_count);
    if (node.child != 0) continue;
    ++trees.leaf_count;
    node = {0, 0, 1, 0};
  }
}

std::vector<std::int32_t> find_leaves(const Trees& trees, const Planes& planes, const Query& query,
                                      int threads) {
  const Sources sources(planes, trees.probes, query.to_voxels, query.globals);
  const std::vector<const std::uint8_t*> voters = sources.locate(query.voters);
  std::vector<std::int32_t> leaves(trees.roots.size() * voters.size());

  parallel_for((leaves.size() + kTask - 1) / kTask, threads, [&](std::size_t task) {
    const std::size_t first = task * kTask, end = std::min(first + kTask, leaves.size());
    const std::size_t most = std::min(kTask, voters.size());
    const std::unique_ptr<Voter[]> crowd(new Voter[2 * most]);
    Traversal traversal(trees, sources, planes.data, &leaves[first]);
    std::size_t tree = first / voters.size(), voter = first % voters.size();
    for (std::size_t start = first; start < end; ++tree, voter = 0) {
      const std::size_t count = std::min(voters.size() - voter, end - start);
      for (std::size_t n = 0; n < count; ++n, ++start) {
        crowd[n] = {static_cast<std::int32_t>(voters[voter + n] - planes.data),
                    static_cast<std::int32_t>(start - first)};
      }
      traversal.descend(trees.roots[tree], &crowd[0], &crowd[most], count);
    }
    traversal.finish();
  });
  return leaves;
}

}  // namespace forest
