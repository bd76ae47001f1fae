#include "box_filter.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "vectorise.h"

namespace forest {
namespace {

using Taps = std::array<const std::uint8_t*, 2 * kMaxBoxRadius + 1>;

// target[i] = the rounded mean of taps[0][i] ... taps[2 * radius][i].
VECTORISED void mean_of_taps(const Taps& taps, int radius, std::size_t count,
                             std::uint8_t* target) {
  if (radius == 0) {
    std::memcpy(target, taps[0], count);
    return;
  }
  constexpr std::size_t kChunk = 4096;
  // Dividing by multiplying keeps the loop in 16-bit vector lanes. Reading the factor back from
  // memory stops the compiler from widening it.
  const volatile auto stored = static_cast<std::uint16_t>(65535 / (2 * radius + 1) + 1);
  const std::uint16_t reciprocal = stored, half = static_cast<std::uint16_t>(radius);
  std::uint16_t sums[kChunk];
  for (std::size_t start = 0; start < count; start += kChunk) {
    const std::size_t n = std::min(kChunk, count - start);
    const std::uint8_t *a = taps[0] + start, *b = taps[1] + start, *c = taps[2] + start;
    for (std::size_t i = 0; i < n; ++i)
      sums[i] = static_cast<std::uint16_t>(half + a[i] + b[i] + c[i]);
    for (int tap = 3; tap < 2 * radius; tap += 2) {
      a = taps[tap] + start, b = taps[tap + 1] + start;
      for (std::size_t i = 0; i < n; ++i) sums[i] += static_cast<std::uint16_t>(a[i] + b[i]);
    }
    std::uint8_t* out = target + start;
    for (std::size_t i = 0; i < n; ++i) {
      out[i] = static_cast<std::uint8_t>((std::uint32_t{sums[i]} * reciprocal) >> 16);
    }
  }
}

Taps spaced(const std::uint8_t* first, std::size_t stride, int radius) {
  Taps taps{};
  for (int tap = 0; tap <= 2 * radius; ++tap) taps[tap] = first + tap * stride;
  return taps;
}

// Filters slices along i and j. A slice is padded and then filtered as one long run, which short
// rows need in order to vectorise.
class SliceFilter {
 public:
  SliceFilter(const Index3& size, const Index3& radius)
      : size_(size),
        radius_(radius),
        width_(size[0] + 2 * radius[0]),
        padded_(width_ * (size[1] + 2 * radius[1])),
        along_i_(padded_.size()) {}

  void apply(const std::uint8_t* slice, std::uint8_t* target) {
    const std::size_t length = size_[0];
    for (int j = 0; j < size_[1] + 2 * radius_[1]; ++j) {
      const std::uint8_t* from = slice + std::clamp(j - radius_[1], 0, size_[1] - 1) * length;
      std::uint8_t* to = &padded_[j * width_];
      std::memset(to, from[0], radius_[0]);
      std::memcpy(to + radius_[0], from, length);
      std::memset(to + radius_[0] + length, from[length - 1], radius_[0]);
    }
    mean_of_taps(spaced(padded_.data(), 1, radius_[0]), radius_[0], padded_.size() - 2 * radius_[0],
                 along_i_.data());
    mean_of_taps(spaced(along_i_.data(), width_, radius_[1]), radius_[1], width_ * size_[1],
                 padded_.data());
    for (int j = 0; j < size_[1]; ++j)
      std::memcpy(target + j * length, &padded_[j * width_], length);
  }

 private:
  Index3 size_, radius_;
  std::size_t width_;
  std::vector<std::uint8_t> padded_, along_i_;
};

}  // namespace

void box_mean(const std::uint8_t* source, const Index3& size, const Index3& radius, int first,
              int end, std::uint8_t* target) {
  const std::size_t area = flat_index(size, 0, 0, 1);
  if (radius == Index3{}) {
    std::memcpy(target + first * area, source + first * area, (end - first) * area);
    return;
  }
  // Only the slices under the box are kept, in a ring, so the work stays in the cache.
  const int depth = 2 * radius[2] + 1;
  std::vector<std::uint8_t> ring(depth * area);
  const auto slot = [&](int k) { return &ring[std::clamp(k, 0, size[2] - 1) % depth * area]; };
  SliceFilter filter(size, radius);
  for (int k = first, ahead = std::max(first - radius[2], 0); k < end; ++k) {
    for (; ahead <= std::min(k + radius[2], size[2] - 1); ++ahead) {
      filter.apply(source + ahead * area, slot(ahead));
    }
    Taps taps{};
    for (int tap = 0; tap < depth; ++tap) taps[tap] = slot(k - radius[2] + tap);
    mean_of_taps(taps, radius[2], area, target + k * area);
  }
}

}  // namespace forest
