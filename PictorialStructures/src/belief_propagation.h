// Exact min-sum belief propagation on a tree of parts.
//
// Each part lies at a voxel or is absent. An edge costs nothing if the child's offset from its
// parent is inside the edge's box or either part is absent, and `violation` otherwise.
#pragma once

#include <optional>
#include <vector>

#include "volume.h"

namespace pictorial {

struct Edge {
  int parent, child;
  Index3 low, high;  // the box of offsets, both ends included
};

// The arrays belong to the caller. They are overwritten.
struct Costs {
  float* placed;  // [part][k][j][i]
  float* absent;  // [part]
  int parts;
  Index3 size;
};

struct Tree {
  std::vector<Edge> edges;  // each part's edge to its parent comes before those to its children
  float violation;
};

using Placement = std::vector<std::optional<Index3>>;  // [part]; nothing if absent

// The placement of least total cost. With `marginals`, the costs become min-marginals: the least
// total cost with each part in each state.
Placement propagate(const Tree& tree, const Costs& costs, bool marginals);

}  // namespace pictorial
