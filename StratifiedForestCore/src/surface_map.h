#pragma once

#include <vector>

#include "forest.h"

namespace forest {

// Eq. 3: at each voxel, the mean of the leaves' patches that cover it; 0 where none does.
// `leaves` is [tree][voter]. A forest without patches marks each voter with its leaves' share of
// surface samples.
std::vector<float> surface_map(const Forest& forest, const std::vector<std::int32_t>& leaves,
                               const std::vector<Index3>& voters, const Index3& size, int threads);

// Per voter, that share.
std::vector<float> surface_shares(const Forest& forest, const std::vector<std::int32_t>& leaves,
                                  std::size_t voter_count);

}  // namespace forest
