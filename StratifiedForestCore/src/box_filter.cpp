#include "box_filter.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "vectorise.h"

namespace forest {
namespace {

// target[i] = the rounded mean of padded[i], padded[i + stride], ... over `taps` values.
VECTORISED void mean_of_taps(const std::uint8_t* padded, std::size_t count, std::size_t stride,
                             int taps, std::uint8_t* target) {
  constexpr std::size_t kChunk = 2048;
  // Dividing by multiplying keeps the loop in 16-bit vector lanes.
  const auto reciprocal = static_cast<std::uint16_t>((65536 + taps - 1) / taps);
  const auto half = static_cast<std::uint16_t>(taps / 2);
  std::uint16_t sums[kChunk];
  for (std::size_t start = 0; start < count; start += kChunk) {
    const std::size_t n = std::min(kChunk, count - start);
    const std::uint8_t* first = padded + start;
    for (std::size_t i = 0; i < n; ++i) sums[i] = static_cast<std::uint16_t>(half + first[i]);
    for (int tap = 1; tap < taps; tap += 2) {
      const std::uint8_t *a = first + tap * stride, *b = a + stride;
      for (std::size_t i = 0; i < n; ++i) sums[i] += static_cast<std::uint16_t>(a[i] + b[i]);
    }
    for (std::size_t i = 0; i < n; ++i) {
      target[start + i] = static_cast<std::uint8_t>((std::uint32_t{sums[i]} * reciprocal) >> 16);
    }
  }
}

// Filters `lines` consecutive lines of `length` items, each item being `stride` bytes. The lines
// are padded into one buffer and filtered in one long run, which short rows need to vectorise.
void filter_lines(const std::uint8_t* source, std::size_t lines, std::size_t length,
                  std::size_t stride, int radius, std::uint8_t* target,
                  std::vector<std::uint8_t>& buffer) {
  const std::size_t line = length * stride, pad = radius * stride, padded_line = line + 2 * pad;
  buffer.resize(lines * padded_line);
  for (std::size_t n = 0; n < lines; ++n) {
    const std::uint8_t* from = source + n * line;
    std::uint8_t* to = buffer.data() + n * padded_line;
    std::memcpy(to + pad, from, line);
    for (std::size_t at = 0; at < pad; at += stride) {
      if (stride == 1) {
        to[at] = from[0];
        to[pad + line + at] = from[line - 1];
      } else {
        std::memcpy(to + at, from, stride);
        std::memcpy(to + pad + line + at, from + line - stride, stride);
      }
    }
  }
  mean_of_taps(buffer.data(), buffer.size() - 2 * pad, stride, 2 * radius + 1, buffer.data());
  for (std::size_t n = 0; n < lines; ++n) {
    std::memcpy(target + n * line, buffer.data() + n * padded_line, line);
  }
}

}  // namespace

void box_mean(const std::uint8_t* source, const Index3& size, const Index3& radius,
              std::uint8_t* target) {
  const std::size_t count = voxel_count(size);
  std::vector<std::uint8_t> buffer;
  std::size_t stride = 1;
  for (int axis = 0; axis < 3; stride *= size[axis++]) {
    if (radius[axis] == 0) continue;
    filter_lines(source, count / (stride * size[axis]), size[axis], stride, radius[axis], target,
                 buffer);
    source = target;
  }
  if (source != target) std::memcpy(target, source, count);
}

}  // namespace forest
