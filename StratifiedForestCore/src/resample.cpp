#include "resample.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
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

float mix(float a, float b, float fraction) { return a + (b - a) * fraction; }

// Reads a source at the positions of one target row.
class RowSampler {
 public:
  RowSampler(const float* source, const Index3& size, const std::array<bool, 3>& nearest,
             int length)
      : source_(source), size_(size), nearest_(nearest), lower_(length) {
    for (auto& axis : positions_) axis.resize(length);
  }

  float* positions(int axis) { return positions_[axis].data(); }

  VECTORISED void sample(int first, int last, float* __restrict row) {
    const std::ptrdiff_t strides[3] = {1, flat_index(size_, 0, 1, 0), flat_index(size_, 0, 0, 1)};
    std::fill(lower_.begin(), lower_.end(), 0);
    for (int a = 0; a < 3; ++a) split(a, static_cast<std::uint32_t>(strides[a]), first, last);
    const std::ptrdiff_t di = size_[0] > 1, dj = (size_[1] > 1) * strides[1],
                         dk = (size_[2] > 1) * strides[2];
    const float *x = positions(0), *y = positions(1), *z = positions(2);
    for (int i = first; i < last; ++i) {
      const auto in_plane = [&](const float* q) {
        return mix(mix(q[0], q[di], x[i]), mix(q[dj], q[dj + di], x[i]), y[i]);
      };
      const float* p = source_ + lower_[i];
      row[i] = mix(in_plane(p), in_plane(p + dk), z[i]);
    }
  }

 private:
  // Adds each position's lower voxel to `lower_`, and leaves its distance from that voxel.
  inline void split(int axis, std::uint32_t stride, int first, int last) {
    const float top = static_cast<float>(size_[axis] - 1);
    const float top_lower = static_cast<float>(std::max(size_[axis] - 2, 0));
    float* at = positions(axis);
    std::uint32_t* lower = lower_.data();
    for (int i = first; i < last; ++i) {
      const float position = std::min(std::max(0.0f, at[i]), top);  // NaN becomes 0
      const int whole = static_cast<int>(std::min(position, top_lower));
      lower[i] += static_cast<std::uint32_t>(whole) * stride;
      at[i] = position - static_cast<float>(whole);
    }
    if (!nearest_[axis]) return;
    for (int i = first; i < last; ++i) at[i] = at[i] < 0.5f ? 0.0f : 1.0f;
  }

  const float* source_;
  Index3 size_;
  std::array<bool, 3> nearest_;
  std::vector<std::uint32_t> lower_;
  std::vector<float> positions_[3];
};

VECTORISED void fill_line(float start, float step, int first, int last, float* positions) {
  for (int i = first; i < last; ++i) positions[i] = start + step * static_cast<float>(i);
}

}  // namespace

void resample(const float* source, const Index3& source_size, const Affine& m, bool nearest,
              float* target, const Index3& target_size, int threads) {
  const int length = target_size[0];
  const double step[3] = {m[0], m[4], m[8]};
  parallel_for(target_size[2], threads, [&](std::size_t plane) {
    const int k = static_cast<int>(plane);
    RowSampler sampler(source, source_size, {nearest, nearest, nearest}, length);
    for (int j = 0; j < target_size[1]; ++j) {
      float* row = target + flat_index(target_size, 0, j, k);
      std::fill_n(row, length, std::numeric_limits<float>::quiet_NaN());
      double start[3];
      for (int a = 0; a < 3; ++a) start[a] = m[4 * a + 1] * j + m[4 * a + 2] * k + m[4 * a + 3];
      const auto [first, last] = inside_run(start, step, source_size, length);
      if (first == last) continue;
      for (int a = 0; a < 3; ++a) {
        fill_line(static_cast<float>(start[a]), static_cast<float>(step[a]), first, last,
                  sampler.positions(a));
      }
      sampler.sample(first, last, row);
    }
  });
}

void warp(const float* source, const Index3& source_size, const Affine& target_to_source,
          const float* displacements, const std::array<bool, 3>& nearest, float* target,
          const Index3& target_size) {
  const int length = target_size[0];
  RowSampler sampler(source, source_size, nearest, length);
  for (int k = 0; k < target_size[2]; ++k) {
    for (int j = 0; j < target_size[1]; ++j) {
      const std::ptrdiff_t at = flat_index(target_size, 0, j, k);
      const float *x = displacements + at, *y = x + voxel_count(target_size),
                  *z = y + voxel_count(target_size);
      for (int a = 0; a < 3; ++a) {
        const double* m = &target_to_source[4 * a];
        const auto mx = static_cast<float>(m[0]), my = static_cast<float>(m[1]),
                   mz = static_cast<float>(m[2]);
        float* positions = sampler.positions(a);
        fill_line(static_cast<float>(m[1] * j + m[2] * k + m[3]), mx, 0, length, positions);
        for (int i = 0; i < length; ++i) positions[i] += mx * x[i] + my * y[i] + mz * z[i];
      }
      sampler.sample(0, length, target + at);
    }
  }
}

Index3 shrunk_size(const Index3& size, const Index3& factors, const Index3& lacking) {
  Index3 shrunk;
  for (int a = 0; a < 3; ++a) shrunk[a] = (size[a] + lacking[a] + factors[a] - 1) / factors[a];
  return shrunk;
}

void shrink(const float* source, const Index3& size, const Index3& factors, const Index3& lacking,
            float* target, int threads) {
  const Index3 shrunk = shrunk_size(size, factors, lacking);
  const auto start_of = [&](int axis, int block) {
    return std::clamp(block * factors[axis] - lacking[axis], 0, size[axis]);
  };
  parallel_for(shrunk[2], threads, [&](std::size_t plane) {
    const int k = static_cast<int>(plane);
    std::vector<float> sums(size[0]);
    for (int j = 0; j < shrunk[1]; ++j) {
      std::fill(sums.begin(), sums.end(), 0.0f);
      int rows = 0;
      for (int z = start_of(2, k); z < start_of(2, k + 1); ++z) {
        for (int y = start_of(1, j); y < start_of(1, j + 1); ++y, ++rows) {
          const float* row = source + flat_index(size, 0, y, z);
          for (int x = 0; x < size[0]; ++x) sums[x] += row[x];
        }
      }
      for (int i = 0; i < shrunk[0]; ++i) {
        const int first = start_of(0, i), last = start_of(0, i + 1);
        float sum = 0;
        for (int x = first; x < last; ++x) sum += sums[x];
        target[flat_index(shrunk, i, j, k)] = sum / static_cast<float>(rows * (last - first));
      }
    }
  });
}

}  // namespace forest
