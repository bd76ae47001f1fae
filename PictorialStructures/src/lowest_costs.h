// Where in a volume the costs are low.
#pragma once

#include <limits>
#include <vector>

#include "volume.h"

namespace pictorial {

// Of equal costs, the first in storage order.
struct Best {
  float cost = std::numeric_limits<float>::infinity();
  Index3 at{};
};

Best best_in(const float* costs, const Box& whole, const Box& box);

// Reads the costs once. They must outlive it.
class LowestCosts {
 public:
  LowestCosts(const float* costs, const Box& whole);

  const Best& best() const { return best_; }

  const float* row(int j, int k) const { return costs_ + whole_.row(j, k); }

  // The least box that holds every cost below `limit`; it may be empty.
  Box box_below(float limit) const;

 private:
  const float* costs_;
  Box whole_;
  std::array<std::vector<float>, 3> least_;  // [axis][index]: of each plane across the axis
  Best best_;
};

}  // namespace pictorial
