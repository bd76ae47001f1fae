// Arrays are stored [k][j][i]; positions and sizes are written (i, j, k).
#pragma once

#include <array>
#include <cstddef>

namespace pictorial {

using Index3 = std::array<int, 3>;

// The voxels from `start` on, `size` along each axis.
struct Box {
  Index3 start, size;

  std::size_t area() const { return static_cast<std::size_t>(size[0]) * size[1]; }
  std::size_t count() const { return area() * size[2]; }
  std::size_t row(int j, int k) const { return k * area() + static_cast<std::size_t>(j) * size[0]; }
};

}  // namespace pictorial
