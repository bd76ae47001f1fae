#include "unet.h"

#include <algorithm>
#include <cstddef>
#include <memory>

#include "vectorise.h"

#if defined(__x86_64__) && defined(__GNUC__) && !defined(LANDMARK_DETECTOR_PORTABLE)
#define HAS_WIDE_PATHS
#define INLINED __attribute__((always_inline)) inline
#else
#define INLINED inline
#endif

namespace forest {
namespace {

constexpr int kLongestRun = 32;

// Rows follow each other with one zero between them, so a convolution runs along one long line.
struct Planes {
  Planes(int count, int width, int height)
      : count(count),
        width(width),
        height(height),
        pitch(width + 1),
        stride((height + 2) * pitch + 2 + kLongestRun),
        values(new float[count * stride]) {}

  float* row(int plane, int j) const { return &values[plane * stride + (j + 1) * pitch + 1]; }

  void clear_borders() {
    for (int plane = 0; plane < count; ++plane) {
      std::fill(&values[plane * stride], row(plane, 0), 0.f);
      for (int j = 0; j < height; ++j) row(plane, j)[width] = 0;
      std::fill(row(plane, height), values.get() + (plane + 1) * stride, 0.f);
    }
  }

  int count, width, height;
  std::ptrdiff_t pitch, stride;
  std::unique_ptr<float[]> values;
};

// The tile fits the registers. Each sum has the same order in any tile, so the answers agree.
template <int kOutputs, int kRun>
INLINED void convolve_in_tiles(const Convolution& layer, const Planes& in, const Planes& out) {
  std::vector<std::ptrdiff_t> taps;
  const int half = layer.side / 2;
  for (int plane = 0; plane < in.count; ++plane) {
    for (int j = -half; j <= half; ++j) {
      for (int i = -half; i <= half; ++i) taps.push_back(plane * in.stride + j * in.pitch + i);
    }
  }
  const std::size_t count = taps.size();
  const float least = half ? 0.f : -3e38f;
  for (std::ptrdiff_t at = 0; at < in.height * in.pitch; at += kRun) {
    for (int first = 0; first < layer.outputs; first += kOutputs) {
      const float *weights = layer.weights + first * count, *start = in.row(0, 0) + at;
      float sums[kOutputs][kRun];
      for (int o = 0; o < kOutputs; ++o) {
        KEEP_LOOP
        for (int i = 0; i < kRun; ++i) sums[o][i] = layer.biases[first + o];
      }
      for (std::size_t tap = 0; tap < count; ++tap) {
        const float* source = start + taps[tap];
        for (int o = 0; o < kOutputs; ++o) {
          const float weight = weights[o * count + tap];
          KEEP_LOOP
          for (int i = 0; i < kRun; ++i) sums[o][i] += weight * source[i];
        }
      }
      for (int o = 0; o < kOutputs; ++o) {
        float* target = out.row(first + o, 0) + at;
        KEEP_LOOP
        for (int i = 0; i < kRun; ++i) target[i] = std::max(sums[o][i], least);
      }
    }
  }
}

#ifdef HAS_WIDE_PATHS
__attribute__((target("avx512f"))) void convolve_512(const Convolution& layer, const Planes& in,
                                                     const Planes& out) {
  convolve_in_tiles<kChannelBlock, kLongestRun>(layer, in, out);
}

__attribute__((target("avx2"))) void convolve_256(const Convolution& layer, const Planes& in,
                                                  const Planes& out) {
  convolve_in_tiles<4, 16>(layer, in, out);
}
#endif

Planes convolve(const Convolution& layer, const Planes& in) {
  Planes out(layer.outputs, in.width, in.height);
  auto* path = &convolve_in_tiles<4, 8>;
#ifdef HAS_WIDE_PATHS
  if (__builtin_cpu_supports("avx2")) path = convolve_256;
  if (__builtin_cpu_supports("avx512f")) path = convolve_512;
#endif
  path(layer, in, out);
  out.clear_borders();
  return out;
}

Planes max_pooled(const Planes& in) {
  Planes out(in.count, in.width / 2, in.height / 2);
  for (int plane = 0; plane < in.count; ++plane) {
    for (int j = 0; j < out.height; ++j) {
      const float *upper = in.row(plane, 2 * j), *lower = upper + in.pitch;
      float* target = out.row(plane, j);
      for (int i = 0; i < out.width; ++i) {
        target[i] = std::max(std::max(upper[2 * i], upper[2 * i + 1]),
                             std::max(lower[2 * i], lower[2 * i + 1]));
      }
    }
  }
  out.clear_borders();
  return out;
}

void add_doubled(const Planes& coarse, Planes& fine) {
  for (int plane = 0; plane < fine.count; ++plane) {
    for (int j = 0; j < fine.height; ++j) {
      const float* source = coarse.row(plane, j / 2);
      float* target = fine.row(plane, j);
      for (int i = 0; i < coarse.width; ++i) {
        target[2 * i] += source[i];
        target[2 * i + 1] += source[i];
      }
    }
  }
}

}  // namespace

void run_unet(const std::vector<Convolution>& layers, const float* image, int width, int height,
              float* answer) {
  Planes planes(layers.front().inputs, width, height);
  for (int plane = 0; plane < planes.count; ++plane) {
    for (int j = 0; j < height; ++j, image += width)
      std::copy_n(image, width, planes.row(plane, j));
  }
  planes.clear_borders();

  auto layer = layers.begin();
  std::vector<Planes> skips;
  for (const std::size_t levels = (layers.size() + 1) / 4;; layer += 2) {
    planes = convolve(layer[1], convolve(layer[0], planes));
    if (skips.size() + 1 == levels) break;
    skips.push_back(std::move(planes));
    planes = max_pooled(skips.back());
  }
  for (layer += 2; !skips.empty(); layer += 2, skips.pop_back()) {
    add_doubled(convolve(layer[0], planes), skips.back());
    planes = convolve(layer[1], skips.back());
  }
  planes = convolve(*layer, planes);

  for (int plane = 0; plane < planes.count; ++plane) {
    for (int j = 0; j < height; ++j) answer = std::copy_n(planes.row(plane, j), width, answer);
  }
}

}  // namespace forest
