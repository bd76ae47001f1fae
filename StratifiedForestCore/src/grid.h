// Regular grids. Arrays are stored [k][j][i]; positions and sizes are written (i, j, k).
#pragma once

#include <array>
#include <cstddef>

namespace forest {

using Vec3 = std::array<float, 3>;
using Index3 = std::array<int, 3>;

// Row-major 3x3 matrix that takes an offset in the forest's units to voxels.
using Matrix3 = std::array<float, 9>;

inline Vec3 apply(const Matrix3& matrix, const float* v) {
  return {matrix[0] * v[0] + matrix[1] * v[1] + matrix[2] * v[2],
          matrix[3] * v[0] + matrix[4] * v[1] + matrix[5] * v[2],
          matrix[6] * v[0] + matrix[7] * v[1] + matrix[8] * v[2]};
}

inline std::size_t voxel_count(const Index3& size) {
  return static_cast<std::size_t>(size[0]) * size[1] * size[2];
}

inline std::ptrdiff_t flat_index(const Index3& size, int i, int j, int k) {
  return (static_cast<std::ptrdiff_t>(k) * size[1] + j) * size[0] + i;
}

}  // namespace forest
