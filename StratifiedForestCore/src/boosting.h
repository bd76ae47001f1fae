// Gradient-boosted trees: a voter's answer is the sum of its leaves.
#pragma once

#include <vector>

#include "tree_growth.h"

namespace forest {

struct BoostingSettings {
  int trees;
  bool classify;         // learn the log-odds of `on_surface`, in place of the offsets
  float rate;            // share of its fit that each tree keeps
  float largest_error;   // longer residuals count as this long, so the fit seeks a median
  float subject_share;   // of the bag, drawn afresh for each tree
  float step;            // leaf values are whole multiples of this
  int samples_per_tree;  // on which the splits are chosen; leaves are fitted on all
};

struct BoostedTrees {
  std::vector<Node> nodes;
  std::vector<std::int32_t> roots;
  std::vector<float> start;         // [output]
  std::vector<std::int8_t> values;  // [leaf][output], in steps
};

BoostedTrees boost(const Samples& samples, const std::vector<Row>& rows,
                   const std::vector<Feature>& features, const GrowthSettings& growth,
                   const BoostingSettings& settings, Random& random);

// Adds each voter's leaves to `sums`, [voter][output]. `leaves` is [tree][voter].
void sum_leaves(const std::vector<std::int32_t>& leaves, const std::int8_t* values, int outputs,
                std::size_t voter_count, std::int32_t* sums);

}  // namespace forest
