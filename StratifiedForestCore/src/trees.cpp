#include "trees.h"

#include "parallel.h"

namespace forest {
namespace {

constexpr std::size_t kWalkers = 16;
constexpr std::size_t kBatch = 512 * kWalkers;

// Takes several voters down their trees in step. Their reads are independent and nothing branches
// on the data, so the processor overlaps them. A walker that has reached a leaf stays there.
void walk(const Node* nodes, const Sources& sources, const std::uint8_t* const* voters,
          std::int32_t* at) {
  for (int moved = 1; moved;) {
    moved = 0;
    for (std::size_t n = 0; n < kWalkers; ++n) {
      const Node& node = nodes[at[n]];
      const int feature =
          sources.read(voters[n], node.first) - sources.read(voters[n], node.second);
      at[n] += node.child + (feature >= node.threshold);
      moved |= nodes[at[n]].child;
    }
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

  parallel_for((leaves.size() + kBatch - 1) / kBatch, threads, [&](std::size_t batch) {
    const std::size_t first = batch * kBatch, end = std::min(first + kBatch, leaves.size());
    std::size_t tree = first / voters.size(), voter = first % voters.size();
    for (std::size_t start = first; start < end; start += kWalkers) {
      const std::size_t count = std::min(kWalkers, end - start);
      const std::uint8_t* places[kWalkers];
      std::int32_t at[kWalkers];
      for (std::size_t n = 0; n < count; ++n) {
        places[n] = voters[voter];
        at[n] = trees.roots[question.trees[tree]];
        if (++voter == voters.size()) voter = 0, ++tree;
      }
      for (std::size_t n = count; n < kWalkers; ++n) places[n] = places[0], at[n] = at[0];
      walk(trees.nodes.data(), sources, places, at);
      for (std::size_t n = 0; n < count; ++n) leaves[start + n] = trees.leaf_numbers[at[n]];
    }
  });
  return leaves;
}

}  // namespace forest
