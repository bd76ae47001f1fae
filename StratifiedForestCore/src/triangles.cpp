#include "triangles.h"

#include <algorithm>
#include <cmath>

namespace forest {
namespace {

// In voxels. The spline is three wide, so the sum hardly depends on how a surface is divided.
constexpr float kLongestSide = 0.8f;

float squared_distance(const Vec3& a, const Vec3& b) {
  const float x = a[0] - b[0], y = a[1] - b[1], z = a[2] - b[2];
  return x * x + y * y + z * z;
}

struct Canvas {
  float* values;
  Index3 size;

  void add(const Vec3& place, float area) const {
    Index3 first;
    float weights[3][3];
    for (int axis = 0; axis < 3; ++axis) {
      if (!(place[axis] >= 0.5f && place[axis] < static_cast<float>(size[axis]) - 1.5f)) return;
      first[axis] = std::min(static_cast<int>(place[axis] - 0.5f), size[axis] - 3);
      const float t = place[axis] - 0.5f - static_cast<float>(first[axis]);
      weights[axis][0] = 0.5f * (1 - t) * (1 - t);
      weights[axis][2] = 0.5f * t * t;
      weights[axis][1] = 1 - weights[axis][0] - weights[axis][2];
    }
    for (int k = 0; k < 3; ++k) {
      for (int j = 0; j < 3; ++j) {
        float* row = values + flat_index(size, first[0], first[1] + j, first[2] + k);
        const float share = area * weights[2][k] * weights[1][j];
        for (int i = 0; i < 3; ++i) row[i] += share * weights[0][i];
      }
    }
  }

  bool misses(const Vec3& a, const Vec3& b, const Vec3& c) const {
    for (int axis = 0; axis < 3; ++axis) {
      const auto [low, high] = std::minmax({a[axis], b[axis], c[axis]});
      if (high < 0 || low > static_cast<float>(size[axis])) return true;
    }
    return false;
  }

  // Halving the longest side keeps the pieces of a sliver few.
  void draw(const Vec3& a, const Vec3& b, const Vec3& c, float area) const {
    const float ab = squared_distance(a, b), bc = squared_distance(b, c),
                ca = squared_distance(c, a);
    if (std::max({ab, bc, ca}) <= kLongestSide * kLongestSide) {
      add({(a[0] + b[0] + c[0]) / 3, (a[1] + b[1] + c[1]) / 3, (a[2] + b[2] + c[2]) / 3}, area);
    } else if (bc > ab || ca > ab) {
      draw(b, c, a, area);
    } else if (!misses(a, b, c)) {
      const Vec3 middle = {(a[0] + b[0]) / 2, (a[1] + b[1]) / 2, (a[2] + b[2]) / 2};
      draw(a, middle, c, area / 2);
      draw(middle, b, c, area / 2);
    }
  }
};

}  // namespace

void draw_triangles(const float* vertices, const std::int32_t* triangles, std::size_t count,
                    float* target, const Index3& size) {
  const Canvas canvas{target, size};
  for (std::size_t n = 0; n < count; ++n) {
    Vec3 corners[3];
    for (int corner = 0; corner < 3; ++corner) {
      std::copy_n(vertices + 3 * static_cast<std::size_t>(triangles[3 * n + corner]), 3,
                  corners[corner].begin());
    }
    const auto& [a, b, c] = corners;
    float squared_normal = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const int u = (axis + 1) % 3, v = (axis + 2) % 3;
      const float part = (b[u] - a[u]) * (c[v] - a[v]) - (b[v] - a[v]) * (c[u] - a[u]);
      squared_normal += part * part;
    }
    if (squared_normal > 0) canvas.draw(a, b, c, std::sqrt(squared_normal) / 2);
  }
}

}  // namespace forest
