// A patch is a grid of cells, and a cell's value is the mean of its voxels.
#pragma once

#include <cstdint>
#include <vector>

#include "volume.h"

namespace pictorial {

// Cell means keep four bits below the volume's levels.
constexpr int kLevelScale = 16;
constexpr int kMaxPitch = 32;

// For each voxel of `corners`, the mean of the `pitch` voxels from it on, times kLevelScale.
// Voxels outside the volume are 0.
std::vector<std::int16_t> cell_means(const std::uint8_t* volume, const Index3& size,
                                     const Index3& pitch, const Box& corners);

}  // namespace pictorial
