// What a grown tree's leaves predict.
#pragma once

#include <vector>

#include "samples.h"

namespace forest {

// Means and patches come from the subjects in the bag. Spreads come from the others: a leaf that
// holds one subject would otherwise look the most certain of all.
Leaves fit_leaves(const Samples& samples, const std::vector<Node>& nodes,
                  const std::uint8_t* subject_in_bag);

}  // namespace forest
