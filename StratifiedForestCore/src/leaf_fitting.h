// What a grown tree's leaves predict.
#pragma once

#include <vector>

#include "samples.h"

namespace forest {

// Only the subjects in the bag count, so that the others can validate the tree. A spread is
// measured from each subject to the mean of the rest: a leaf of one subject would otherwise look
// the surest.
Leaves fit_leaves(const Samples& samples, const std::vector<Node>& nodes,
                  const std::uint8_t* subject_in_bag);

}  // namespace forest
