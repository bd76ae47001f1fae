#include "trees.h"

#include "parallel.h"

namespace forest {
namespace {

constexpr std::size_t kBatch = 256, kBatchesPerTask = 16;
constexpr int kFirstSteps = 5, kLaterSteps = 3;  // boosted trees are five deep

struct Walker {
  const std::uint8_t* voter;
  std::int32_t node, slot;
};

// Takes all walkers one step at a time. Their reads are independent and nothing branches on the
// data, so the processor overlaps them. Those in a leaf stay there, and are dropped now and then.
void walk(const Node* nodes, const Sources& sources, Walker* __restrict walkers, std::size_t count,
          std::int32_t* __restrict ends) {
  for (int steps = kFirstSteps; count > 0; steps = kLaterSteps) {
    for (int step = 0; step < steps; ++step) {
      for (Walker* walker = walkers; walker != walkers + count; ++walker) {
        const Node& node = nodes[walker->node];
        const int feature =
            sources.read(walker->voter, node.first) - sources.read(walker->voter, node.second);
        walker->node += node.child + (feature >= node.threshold);
      }
    }
    bool goes_on[kBatch];
    for (std::size_t n = 0; n < count; ++n) {
      ends[walkers[n].slot] = walkers[n].node;
      goes_on[n] = nodes[walkers[n].node].child != 0;
    }
    std::size_t kept = 0;
    for (std::size_t n = 0; n < count; ++n) {
      walkers[kept] = walkers[n];
      kept += goes_on[n];
    }
    count = kept;
  }
}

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

std::vector<std::int32_t> find_leaves(const Trees& trees, const Planes& planes,
                                      const Question& question, int threads) {
  const Sources sources(planes, trees.probes, question.frame, question.globals);
  const std::vector<const std::uint8_t*> voters = sources.locate(question.voters);
  std::vector<std::int32_t> leaves(question.trees.size() * voters.size());

  constexpr std::size_t kTask = kBatch * kBatchesPerTask;
  parallel_for((leaves.size() + kTask - 1) / kTask, threads, [&](std::size_t task) {
    const std::size_t first = task * kTask, end = std::min(first + kTask, leaves.size());
    std::size_t tree = first / voters.size(), voter = first % voters.size();
    Walker walkers[kBatch];
    for (std::size_t start = first; start < end; start += kBatch) {
      const std::size_t count = std::min(kBatch, end - start);
      for (std::size_t n = 0; n < count; ++n) {
        walkers[n] = {voters[voter], trees.roots[question.trees[tree]], static_cast<int>(n)};
        if (++voter == voters.size()) voter = 0, ++tree;
      }
      std::int32_t* ends = &leaves[start];
      walk(trees.nodes.data(), sources, walkers, count, ends);
      for (std::size_t n = 0; n < count; ++n) ends[n] = trees.leaf_numbers[ends[n]];
    }
  });
  return leaves;
}

}  // namespace forest
