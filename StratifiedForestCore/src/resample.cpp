#include "resample.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "parallel.h"
#include "vectorise.h"

namespace forest {
namespace {

// The run [first, last) of a target row that lies inside the source.
std::pair<int, int> inside_run(const double* start, const double* step, const Index3& source_size,
                               int length) {
  double first = 0, last = length - 1;
  for (int axis = 0; axis < 3; ++axis) {
    const double low = -0.5 - start[axis], high = source_size[axis] - 0.5 - start[axis];
    if (std::abs(step[axis]) < 1e-9) {
      // A plane that lies on the source's face is inside, whichever way it was rounded.
      if (low > 1e-4 || high < -1e-4) return {0, 0};
    } else {
      first = std::max(first, std::min(low / step[axis], high / step[axis]));
      last = std::min(last, std::max(low / step[axis], high / step[axis]));
    }
  }
  if (first > last) return {0, 0};
  return {static_cast<int>(std::ceil(first)), static_cast<int>(last) + 1};
}

// For one axis of a row: each sample's lower source voxel, and its distance from that voxel.
struct AxisSamples {
  std::vector<int> lower;
  std::vector<float> fraction;

  explicit AxisSamples(int length) : lower(length), fraction(length) {}

  VECTORISED void place(float start, float step, int size, bool nearest, int first, int last) {
    const float top = static_cast<float>(size - 1);
    const float top_lower = static_cast<float>(std::max(size - 2, 0));
    for (int i = first; i < last; ++i) {
      const float position = std::min(std::max(start + step * static_cast<float>(i), 0.0f), top);
      lower[i] = static_cast<int>(std::min(position, top_lower));
      fraction[i] = position - static_cast<float>(lower[i]);
    }
    if (nearest) {
      for (int i = first; i < last; ++i) fraction[i] = fraction[i] < 0.5f ? 0.0f : 1.0f;
    }
  }
};

float mix(float a, float b, float fraction) { return a + (b - a) * fraction; }

}  // namespace

void resample(const float* source, const Index3& source_size, const Affine& m, bool nearest,
              float* target, const Index3& target_size, int threads) {
  const int length = target_size[0];
  const double step[3] = {m[0], m[4], m[8]};
  const std::ptrdiff_t di = source_size[0] > 1 ? 1 : 0;
  const std::ptrdiff_t dj = source_size[1] > 1 ? flat_index(source_size, 0, 1, 0) : 0;
  const std::ptrdiff_t dk = source_size[2] > 1 ? flat_index(source_size, 0, 0, 1) : 0;
  parallel_for(target_size[2], threads, [&](std::size_t plane) {
    const int k = static_cast<int>(plane);
    std::vector<AxisSamples> axes(3, AxisSamples(length));
    for (int j = 0; j < target_size[1]; ++j) {
      float* row = target + flat_index(target_size, 0, j, k);
      std::fill_n(row, length, std::numeric_limits<float>::quiet_NaN());
      double start[3];
      for (int a = 0; a < 3; ++a) start[a] = m[4 * a + 1] * j + m[4 * a + 2] * k + m[4 * a + 3];
      const auto [first, last] = inside_run(start, step, source_size, length);
      for (int a = 0; a < 3; ++a) {
        axes[a].place(static_cast<float>(start[a]), static_cast<float>(step[a]), source_size[a],
                      nearest, first, last);
      }
      for (int i = first; i < last; ++i) {
        const float* p =
            source + flat_index(source_size, axes[0].lower[i], axes[1].lower[i], axes[2].lower[i]);
        const float x = axes[0].fraction[i], y = axes[1].fraction[i];
        const auto in_plane = [&](const float* q) {
          return mix(mix(q[0], q[di], x), mix(q[dj], q[dj + di], x), y);
        };
        row[i] = mix(in_plane(p), in_plane(p + dk), axes[2].fraction[i]);
      }
    }
  });
}

Index3 shrunk_size(const Index3& size, const Index3& factors) {
  Index3 shrunk;
  for (int a = 0; a < 3; ++a) shrunk[a] = (size[a] + factors[a] - 1) / factors[a];
  return shrunk;
}

void shrink(const float* source, const Index3& size, const Index3& factors, float* target,
            int threads) {
  const Index3 shrunk = shrunk_size(size, factors);
  const auto end_of = [&](int axis, int block) {
    return std::min((block + 1) * factors[axis], size[axis]);
  };
  parallel_for(shrunk[2], threads, [&](std::size_t plane) {
    const int k = static_cast<int>(plane);
    std::vector<float> sums(size[0]);
    for (int j = 0; j < shrunk[1]; ++j) {
      std::fill(sums.begin(), sums.end(), 0.0f);
      int rows = 0;
      for (int z = k * factors[2]; z < end_of(2, k); ++z) {
        for (int y = j * factors[1]; y < end_of(1, j); ++y, ++rows) {
          const float* row = source + flat_index(size, 0, y, z);
          for (int x = 0; x < size[0]; ++x) sums[x] += row[x];
        }
      }
      for (int i = 0; i < shrunk[0]; ++i) {
        const int first = i * factors[0], last = end_of(0, i);
        float sum = 0;
        for (int x = first; x < last; ++x) sum += sums[x];
        target[flat_index(shrunk, i, j, k)] = sum / static_cast<float>(rows * (last - first));
      }
    }
  });
}

}  // namespace forest
