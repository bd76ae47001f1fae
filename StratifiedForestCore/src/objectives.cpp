#include "objectives.h"

#include <algorithm>
#include <numeric>

namespace forest {
namespace {

std::vector<int> draw_indices(int count, std::size_t most, Random& random) {
  std::vector<int> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  random.keep(indices, most);
  return indices;
}

// Entropy of two classes. With patches, the class is the side of the patches' first principal
// axis on which a sample lies; without, it is whether the sample is on the surface.
class Classification final : public Objective {
 public:
  explicit Classification(const Samples& samples) : samples_(samples) {}

  bool uses_background() const override { return true; }

  bool describe(const std::vector<Row>& rows, Random& random, Statistics& statistics) override {
    std::vector<float> scores(rows.size());
    if (samples_.patch_bits > 0) {
      project_patches(rows, random, scores);
    } else {
      for (std::size_t n = 0; n < rows.size(); ++n) scores[n] = samples_.on_surface[rows[n]];
    }
    statistics.reset(rows.size(), 1);
    std::size_t positives = 0;
    for (std::size_t n = 0; n < rows.size(); ++n) {
      positives += scores[n] > 0;
      statistics.of(n)[scores[n] > 0] = 1;
    }
    return positives > 0 && positives < rows.size();
  }

  float impurity(const float* sums) const override {
    const auto term = [](float count) { return count > 0 ? count * std::log(count) : 0.0f; };
    return term(sums[0] + sums[1]) - term(sums[0]) - term(sums[1]);
  }

 private:
  static constexpr std::size_t kBits = 64;
  static constexpr int kPowerIterations = 6;

  void project_patches(const std::vector<Row>& rows, Random& random,
                       std::vector<float>& scores) const {
    const std::vector<int> bits = draw_indices(samples_.patch_bits, kBits, random);
    const std::size_t count = rows.size();
    std::vector<float> centred(bits.size() * count);  // [bit][sample]
    for (std::size_t b = 0; b < bits.size(); ++b) {
      float* column = &centred[b * count];
      int set = 0;
      for (std::size_t n = 0; n < count; ++n) {
        const int bit = patch_bit(samples_.patch(rows[n]), bits[b]);
        column[n] = static_cast<float>(bit);
        set += bit;
      }
      const float mean = static_cast<float>(set) / static_cast<float>(count);
      for (std::size_t n = 0; n < count; ++n) column[n] -= mean;
    }
    std::vector<float> axis(bits.size());
    for (float& weight : axis) weight = static_cast<float>(random.uniform());
    for (int iteration = 0;; ++iteration) {
      std::fill(scores.begin(), scores.end(), 0.0f);
      for (std::size_t b = 0; b < bits.size(); ++b) {
        for (std::size_t n = 0; n < count; ++n) scores[n] += axis[b] * centred[b * count + n];
      }
      if (iteration == kPowerIterations) return;
      for (std::size_t b = 0; b < bits.size(); ++b) {
        axis[b] = std::inner_product(scores.begin(), scores.end(), &centred[b * count], 0.0f) /
                  static_cast<float>(count);
      }
    }
  }

  const Samples& samples_;
};

// Log-determinants of the landmarks' 3x3 offset covariances, summed. The joint covariance is
// singular deep in a tree. A block holds the count, 3 sums and 6 sums of products.
class Regression final : public Objective {
 public:
  explicit Regression(const Samples& samples) : samples_(samples) {}

  bool describe(const std::vector<Row>& rows, Random& random, Statistics& statistics) override {
    const std::vector<int> landmarks = draw_indices(samples_.landmark_count, kLandmarks, random);
    statistics.reset(rows.size(), static_cast<int>(landmarks.size()));
    for (std::size_t l = 0; l < landmarks.size(); ++l) {
      // Measuring from one of the node's own offsets keeps single-precision sums accurate.
      const float* origin = nullptr;
      for (std::size_t n = 0; n < rows.size(); ++n) {
        const float* offset = samples_.offset(rows[n], landmarks[l]);
        if (!offset) continue;
        if (!origin) origin = offset;
        const float x = offset[0] - origin[0], y = offset[1] - origin[1], z = offset[2] - origin[2];
        const float block[] = {1, x, y, z, x * x, y * y, z * z, x * y, x * z, y * z};
        std::copy(std::begin(block), std::end(block), statistics.of(n) + l * kBlock);
      }
    }
    const std::vector<float> total = statistics.total();
    priors_.assign(landmarks.size(), {});
    for (std::size_t l = 0; l < landmarks.size(); ++l) {
      const float* sums = &total[l * kBlock];
      if (sums[0] == 0) continue;
      priors_[l] = scatter(sums);
      for (float& entry : priors_[l]) entry *= kPriorSamples / sums[0];
    }
    return true;
  }

  float impurity(const float* sums) const override {
    float total = 0;
    for (const Symmetric& prior : priors_) {
      if (sums[0] > 0) {
        Symmetric c = scatter(sums);
        const float scale = 1 / (sums[0] + kPriorSamples);
        for (int i = 0; i < 6; ++i) c[i] = (c[i] + prior[i]) * scale + (i < 3 ? kRidge : 0.0f);
        const float determinant = c[0] * (c[1] * c[2] - c[5] * c[5]) -
                                  c[3] * (c[3] * c[2] - c[5] * c[4]) +
                                  c[4] * (c[3] * c[5] - c[1] * c[4]);
        total += sums[0] * std::log(std::max(determinant, kRidge * kRidge * kRidge));
      }
      sums += kBlock;
    }
    return total;
  }

 private:
  using Symmetric = std::array<float, 6>;  // xx, yy, zz, xy, xz, yz

  static constexpr std::size_t kLandmarks = 6;  // per node, which bounds the cost of many
  static constexpr float kRidge = 1.0f;         // one unit squared: finer cannot be seen
  // A child's covariance leans on its parent's, or tiny children would always look pure.
  static constexpr float kPriorSamples = 4.0f;

  static Symmetric scatter(const float* s) {
    const float x = s[1] / s[0], y = s[2] / s[0], z = s[3] / s[0];
    return {s[4] - s[1] * x, s[5] - s[2] * y, s[6] - s[3] * z,
            s[7] - s[1] * y, s[8] - s[1] * z, s[9] - s[2] * z};
  }

  const Samples& samples_;
  std::vector<Symmetric> priors_;
};

// Squared deviations from the mean. The first statistic counts, and the others sum.
float squared_deviations(const float* sums, int count) {
  return -std::inner_product(sums + 1, sums + 1 + count, sums + 1, 0.0f) / sums[0];
}

class LeastSquares final : public Objective {
 public:
  LeastSquares(const float* targets, int outputs)
      : targets_(targets), outputs_(outputs), used_(std::min(outputs, kMostOutputs)) {}

  bool uses_background() const override { return true; }

  bool describe(const std::vector<Row>& rows, Random& random, Statistics& statistics) override {
    const std::vector<int> chosen = draw_indices(outputs_, used_, random);
    statistics.reset(rows.size(), used_ / kBlock + 1);
    for (std::size_t n = 0; n < rows.size(); ++n) {
      float* block = statistics.of(n);
      *block++ = 1;
      for (const int output : chosen) *block++ = targets_[std::size_t{rows[n]} * outputs_ + output];
    }
    return true;
  }

  float impurity(const float* sums) const override { return squared_deviations(sums, used_); }

 private:
  static constexpr int kMostOutputs = 2 * kBlock - 1;  // per node

  const float* targets_;
  int outputs_, used_;
};

// Eq. 7: squared deviations of rotation and of size, each relative to the root's. Rotation is
// given as coordinates of unit vectors, so that it is circular.
class Stratification final : public Objective {
 public:
  Stratification(const Samples& samples, const std::vector<Row>& root_rows)
      : samples_(samples), means_(samples.pose_columns), scales_(samples.pose_columns) {
    const int columns = samples.pose_columns;
    const auto count = static_cast<double>(root_rows.size());
    double variances[2] = {0, 0};  // rotation, size
    for (int c = 0; c < columns; ++c) {
      for (const Row row : root_rows) means_[c] += samples.pose(row)[c] / count;
      for (const Row row : root_rows) {
        const double deviation = samples.pose(row)[c] - means_[c];
        variances[c == columns - 1] += deviation * deviation / count;
      }
    }
    for (int c = 0; c < columns; ++c) {
      const double variance = variances[c == columns - 1];
      scales_[c] = variance > 1e-10 ? std::sqrt(0.5 / variance) : 0;
    }
  }

  bool describe(const std::vector<Row>& rows, Random&, Statistics& statistics) override {
    statistics.reset(rows.size(), 1);
    for (std::size_t n = 0; n < rows.size(); ++n) {
      float* block = statistics.of(n);
      block[0] = 1;
      for (int c = 0; c < samples_.pose_columns; ++c) {
        block[1 + c] = static_cast<float>((samples_.pose(rows[n])[c] - means_[c]) * scales_[c]);
      }
    }
    return samples_.pose_columns > 0;
  }

  float impurity(const float* sums) const override {
    return squared_deviations(sums, samples_.pose_columns);
  }

 private:
  const Samples& samples_;
  std::vector<double> means_, scales_;
};

}  // namespace

std::vector<float> Statistics::total() const {
  std::vector<float> sums(width);
  for (std::size_t start = 0; start < values.size(); start += width) {
    for (int i = 0; i < width; ++i) sums[i] += values[start + i];
  }
  return sums;
}

std::unique_ptr<Objective> make_objective(ObjectiveKind kind, const Samples& samples,
                                          const std::vector<Row>& root_rows) {
  if (kind == kClassification) return std::make_unique<Classification>(samples);
  if (kind == kRegression) return std::make_unique<Regression>(samples);
  return std::make_unique<Stratification>(samples, root_rows);
}

std::unique_ptr<Objective> least_squares(const float* targets, int outputs) {
  return std::make_unique<LeastSquares>(targets, outputs);
}

}  // namespace forest
