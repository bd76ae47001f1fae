#include "cell_means.h"

#include <algorithm>

namespace pictorial {

std::vector<std::int16_t> cell_means(const std::uint8_t* volume, const Index3& size,
                                     const Index3& pitch, const Box& corners) {
  const Box whole{{}, size};
  const Box slab{corners.start,
                 {corners.size[0] + pitch[0] - 1, corners.size[1] + pitch[1] - 1, 1}};
  const int width = slab.size[0];
  const int first = std::clamp(-slab.start[0], 0, width);
  const int last = std::clamp(size[0] - slab.start[0], first, width);
  const float scale = static_cast<float>(kLevelScale) / (pitch[0] * pitch[1] * pitch[2]);

  // Running sums along k and j; along i the few terms are added afresh, which vectorises.
  std::vector<std::int16_t> along_k(slab.area());
  const auto add_slice = [&](int k, int sign) {
    for (int j = 0; j < slab.size[1] && first < last; ++j) {
      const int source_j = slab.start[1] + j, source_k = slab.start[2] + k;
      if (source_j < 0 || source_j >= size[1] || source_k < 0 || source_k >= size[2]) continue;
      const std::uint8_t* from = volume + whole.row(source_j, source_k) + (slab.start[0] + first);
      std::int16_t* to = &along_k[slab.row(j, 0) + first];
      for (int i = 0; i < last - first; ++i) to[i] += static_cast<std::int16_t>(sign * from[i]);
    }
  };
  std::vector<std::int32_t> along_j(width), sums(corners.size[0]);
  const auto add_row = [&](int j, int sign) {
    const std::int16_t* from = &along_k[slab.row(j, 0)];
    for (int i = 0; i < width; ++i) along_j[i] += sign * from[i];
  };

  std::vector<std::int16_t> means(corners.count());
  for (int k = 0; k + 1 < pitch[2]; ++k) add_slice(k, 1);
  for (int k = 0; k < corners.size[2]; ++k) {
    add_slice(k + pitch[2] - 1, 1);
    std::fill(along_j.begin(), along_j.end(), 0);
    for (int j = 0; j + 1 < pitch[1]; ++j) add_row(j, 1);
    for (int j = 0; j < corners.size[1]; ++j) {
      add_row(j + pitch[1] - 1, 1);
      std::copy_n(along_j.begin(), sums.size(), sums.begin());
      for (int term = 1; term < pitch[0]; ++term) {
        for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += along_j[i + term];
      }
      std::int16_t* row = &means[corners.row(j, k)];
      for (std::size_t i = 0; i < sums.size(); ++i) {
        row[i] = static_cast<std::int16_t>(static_cast<float>(sums[i]) * scale + 0.5f);
      }
      add_row(j, -1);
    }
    add_slice(k, -1);
  }
  return means;
}

}  // namespace pictorial
