// Drawing a triangulated surface into a regular grid.
#pragma once

#include <cstdint>

#include "grid.h"

namespace forest {

// Adds to each voxel the area that lies near it, in voxel faces, weighted by a quadratic B-spline.
// Vertices are (i, j, k). What lies outside the grid is dropped.
void draw_triangles(const float* vertices, const std::int32_t* triangles, std::size_t count,
                    float* target, const Index3& size);

}  // namespace forest
