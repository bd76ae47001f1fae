// Binary trees over box features, in one flat array. What leaves hold is kept apart.
#pragma once

#include <cstdint>
#include <vector>

#include "box_features.h"

namespace forest {

// A node's child lies less than twice this many nodes after it.
constexpr int kMaxLeaves = 16384;

struct Node {
  std::int16_t first;      // source of the feature's first box
  std::int16_t second;     // source that is subtracted from it
  std::int16_t threshold;  // a feature at or above it goes to the right child
  std::int16_t child;      // distance to the left child, which the right follows; 0 in a leaf
};

struct Trees {
  std::vector<Probe> probes;
  std::vector<Node> nodes;
  std::vector<std::int32_t> roots;         // [tree]
  std::vector<std::int32_t> leaf_numbers;  // [node]; leaves are numbered in their nodes' order
  int leaf_count;
  int global_count;
};

// Readies new trees for `find_leaves`. It also gives each leaf a test that no voter passes.
void number_leaves(Trees& trees);

// Voters, and how they read the image.
struct Query {
  std::vector<Index3> voters;
  Matrix3 to_voxels;
  std::vector<std::uint8_t> globals;
};

// The leaf that each voter reaches in each tree, as [tree][voter].
std::vector<std::int32_t> find_leaves(const Trees& trees, const Planes& planes, const Query& query,
                                      int threads);

}  // namespace forest
