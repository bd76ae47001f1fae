#include "patch_responses.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "cell_means.h"

#if defined(__x86_64__) && defined(__GNUC__) && !defined(LANDMARK_DETECTOR_PORTABLE)
#define HAS_AVX2_PATH
#include <immintrin.h>
#endif

namespace pictorial {
namespace {

constexpr int kRun = 16;   // positions along i that are scored together
constexpr int kGroup = 3;  // features that are summed together
constexpr float kHopeless = -std::numeric_limits<float>::infinity();

// Two cells that follow each other along i, or their two weights: one multiply-add takes both.
struct Pair {
  std::int16_t first, second;
};

struct Kernel {
  std::vector<std::size_t> steps;  // [pair]: from a patch's first pair to each
  std::vector<Pair> weights;       // [group][pair][feature of the group]
  std::vector<Quadratic> terms;    // [feature], padded to whole groups
  std::vector<float> needed;       // [group]: with a lower score after it, `least` is out of reach
  float constant;
};

Kernel arrange(const Appearance& appearance, const Box& corners, float least) {
  Kernel kernel{{}, {}, appearance.terms, {}, appearance.constant};
  const Index3 &cells = appearance.cells, &pitch = appearance.pitch;
  for (int k = 0; k < cells[2]; ++k) {
    for (int j = 0; j < cells[1]; ++j) {
      for (int i = 0; i < cells[0]; i += 2) {
        kernel.steps.push_back(corners.row(j * pitch[1], k * pitch[2]) + i * pitch[0]);
      }
    }
  }
  const std::size_t features = appearance.terms.size(), pairs = kernel.steps.size();
  kernel.terms.resize((features + kGroup - 1) / kGroup * kGroup, Quadratic{});
  kernel.weights.resize(kernel.terms.size() * pairs, Pair{});
  for (std::size_t f = 0; f < features; ++f) {
    for (std::size_t p = 0; p < pairs; ++p) {
      const std::int16_t* weights = &appearance.filters[2 * (f * pairs + p)];
      kernel.weights[(f / kGroup * pairs + p) * kGroup + f % kGroup] = {weights[0], weights[1]};
    }
  }
  kernel.needed.resize(kernel.terms.size() / kGroup);
  float needed = least - 1;  // a margin for rounding
  for (std::size_t f = kernel.terms.size(); f-- > 0;) {
    if (f % kGroup == kGroup - 1) kernel.needed[f / kGroup] = needed;
    const Quadratic term = kernel.terms[f];
    if (term.square < 0) {
      needed += term.linear * term.linear / (4 * term.square);
    } else if (f < features) {
      needed = kHopeless;  // this term has no upper bound
    }
  }
  return kernel;
}

void score_run(const Kernel& kernel, const Pair* patch, float* scores) {
  const std::size_t pairs = kernel.steps.size();
  std::fill_n(scores, kRun, kernel.constant);
  for (std::size_t f = 0; f < kernel.terms.size(); ++f) {
    std::int32_t sums[kRun] = {};
    for (std::size_t p = 0; p < pairs; ++p) {
      const Pair weight = kernel.weights[(f / kGroup * pairs + p) * kGroup + f % kGroup];
      const Pair* cells = patch + kernel.steps[p];
      for (int i = 0; i < kRun; ++i) {
        sums[i] += cells[i].first * weight.first + cells[i].second * weight.second;
      }
    }
    const Quadratic term = kernel.terms[f];
    for (int i = 0; i < kRun; ++i) {
      const float distance = static_cast<float>(sums[i]) - term.centre;
      scores[i] += distance * (term.square * distance + term.linear);
    }
    if (f % kGroup == kGroup - 1 &&
        *std::max_element(scores, scores + kRun) < kernel.needed[f / kGroup]) {
      std::fill_n(scores, kRun, kHopeless);
      return;
    }
  }
}

#ifdef HAS_AVX2_PATH
__attribute__((target("avx2"))) void score_run_avx2(const Kernel& kernel, const Pair* patch,
                                                    float* scores) {
  __m256 totals[2] = {_mm256_set1_ps(kernel.constant), _mm256_set1_ps(kernel.constant)};
  const Pair* weights = kernel.weights.data();
  for (std::size_t group = 0; group < kernel.terms.size(); group += kGroup) {
    __m256i sums[kGroup][2] = {};
    for (const std::size_t step : kernel.steps) {
      const auto* cells = reinterpret_cast<const __m256i*>(patch + step);
      const __m256i low = _mm256_loadu_si256(cells), high = _mm256_loadu_si256(cells + 1);
#pragma GCC unroll 3
      for (int f = 0; f < kGroup; ++f) {
        std::int32_t both;
        std::memcpy(&both, weights++, sizeof both);
        const __m256i weight = _mm256_set1_epi32(both);
        sums[f][0] = _mm256_add_epi32(sums[f][0], _mm256_madd_epi16(low, weight));
        sums[f][1] = _mm256_add_epi32(sums[f][1], _mm256_madd_epi16(high, weight));
      }
    }
#pragma GCC unroll 3
    for (int f = 0; f < kGroup; ++f) {
      const Quadratic term = kernel.terms[group + f];
      for (int half = 0; half < 2; ++half) {
        const __m256 distance = _mm256_cvtepi32_ps(sums[f][half]) - term.centre;
        totals[half] += distance * (term.square * distance + term.linear);
      }
    }
    const __m256 best = _mm256_max_ps(totals[0], totals[1]);
    const __m256 needed = _mm256_set1_ps(kernel.needed[group / kGroup]);
    if (!_mm256_movemask_ps(_mm256_cmp_ps(best, needed, _CMP_GE_OQ))) {
      std::fill_n(scores, kRun, kHopeless);
      return;
    }
  }
  _mm256_storeu_ps(scores, totals[0]);
  _mm256_storeu_ps(scores + 8, totals[1]);
}
#endif

bool is_empty(const Kernel& kernel, const Pair* patch) {
  for (const std::size_t step : kernel.steps) {
    std::uint64_t words[kRun / 2], any = 0;
    std::memcpy(words, patch + step, sizeof words);
    for (const std::uint64_t word : words) any |= word;
    if (any) return false;
  }
  return true;
}

}  // namespace

bool has_vector_path() {
#ifdef HAS_AVX2_PATH
  return __builtin_cpu_supports("avx2");
#else
  return false;
#endif
}

void log_odds(const std::uint8_t* volume, const Index3& size, const Appearance& appearance,
              const Box& region, float least, [[maybe_unused]] bool use_vectors, float* result) {
  auto score = score_run;
#ifdef HAS_AVX2_PATH
  if (use_vectors && has_vector_path()) score = score_run_avx2;
#endif
  Box corners = region;
  corners.size[0] = (region.size[0] + kRun - 1) / kRun * kRun;
  for (int axis = 0; axis < 3; ++axis) {
    corners.start[axis] -= appearance.cells[axis] * appearance.pitch[axis] / 2;
    corners.size[axis] += (appearance.cells[axis] - 1) * appearance.pitch[axis];
  }
  const std::vector<std::int16_t> means = cell_means(volume, size, appearance.pitch, corners);
  std::vector<Pair> pairs(means.size() - appearance.pitch[0]);
  const std::int16_t* seconds = means.data() + appearance.pitch[0];
  for (std::size_t n = 0; n < pairs.size(); ++n) pairs[n] = {means[n], seconds[n]};
  const Kernel kernel = arrange(appearance, corners, least);

  // Most of a scan is air, where every patch scores the same.
  Kernel blind = kernel;
  std::fill(blind.weights.begin(), blind.weights.end(), Pair{});
  float of_air[kRun], scores[kRun];
  score(blind, pairs.data(), of_air);

  for (int k = 0; k < region.size[2]; ++k) {
    for (int j = 0; j < region.size[1]; ++j) {
      for (int i = 0; i < region.size[0]; i += kRun) {
        const Pair* patch = &pairs[corners.row(j, k) + i];
        const bool empty = is_empty(kernel, patch);
        if (!empty) score(kernel, patch, scores);
        std::copy_n(empty ? of_air : scores, std::min(kRun, region.size[0] - i),
                    result + region.row(j, k) + i);
      }
    }
  }
}

}  // namespace pictorial
