#include "boosting.h"

#include <algorithm>
#include <numeric>

#include "vectorise.h"

namespace forest {
namespace {

// Leaves with few samples move less.
constexpr double kPriorWeight = 10;

// The bag's probe values as [source][row of the bag]. Every tree routes every row, which reads
// a few whole columns.
class Columns {
 public:
  Columns(const Samples& samples, const std::vector<Row>& rows)
      : count_(rows.size()), values_((samples.probe_count + 1) * count_) {
    constexpr std::size_t kTile = 64;
    for (std::size_t start = 0; start < count_; start += kTile) {
      for (int probe = 0; probe < samples.probe_count; ++probe) {
        for (std::size_t n = start; n < std::min(start + kTile, count_); ++n) {
          values_[probe * count_ + n] = static_cast<std::uint8_t>(samples.source(rows[n], probe));
        }
      }
    }
  }

  // The node in which each row ends.
  std::vector<std::int32_t> route(const std::vector<Node>& nodes, int depth) const {
    std::vector<std::int32_t> at(count_);
    for (int level = 0; level < depth; ++level) {
      for (std::size_t n = 0; n < count_; ++n) {
        const Node node = nodes[at[n]];
        const int feature = values_[node.first * count_ + n] - values_[node.second * count_ + n];
        at[n] += node.child + ((node.child != 0) & (feature >= node.threshold));
      }
    }
    return at;
  }

 private:
  std::size_t count_;
  std::vector<std::uint8_t> values_;
};

std::vector<float> mean_offsets(const Samples& samples, const std::vector<Row>& rows) {
  std::vector<float> means;
  for (int landmark = 0; landmark < samples.landmark_count; ++landmark) {
    double sums[3] = {}, count = 0;
    for (const Row row : rows) {
      const float* offset = samples.offset(row, landmark);
      if (!offset) continue;
      for (int axis = 0; axis < 3; ++axis) sums[axis] += offset[axis];
      ++count;
    }
    for (const double sum : sums) means.push_back(static_cast<float>(sum / std::max(count, 1.0)));
  }
  return means;
}

// Writes the way that a row's answer should move, and returns the row's weight in a Newton step.
float descent(const Samples& samples, Row row, const float* answer,
              const BoostingSettings& settings, float* residual) {
  if (settings.classify) {
    const float chance = 1 / (1 + std::exp(-std::clamp(*answer, -30.0f, 30.0f)));
    *residual = static_cast<float>(samples.on_surface[row]) - chance;
    return chance * (1 - chance);
  }
  for (int landmark = 0; landmark < samples.landmark_count; ++landmark) {
    const float* offset = samples.offset(row, landmark);
    if (!offset) offset = answer;
    const float x = offset[0] - answer[0], y = offset[1] - answer[1], z = offset[2] - answer[2];
    const float length = std::sqrt(x * x + y * y + z * z);
    const float scale = settings.largest_error / std::max(length, settings.largest_error);
    for (const float along : {x, y, z}) *residual++ = along * scale;
    answer += 3;
  }
  return 1;
}

}  // namespace

BoostedTrees boost(const Samples& samples, const std::vector<Row>& rows,
                   const std::vector<Feature>& features, const GrowthSettings& growth,
                   const BoostingSettings& settings, Random& random) {
  BoostedTrees result;
  result.start = settings.classify ? std::vector<float>{0} : mean_offsets(samples, rows);
  const std::size_t outputs = result.start.size();
  const Columns columns(samples, rows);
  std::vector<float> answers;
  for (std::size_t n = 0; n < rows.size(); ++n) {
    answers.insert(answers.end(), result.start.begin(), result.start.end());
  }
  std::vector<float> residuals(samples.count * outputs), weights(samples.count);
  std::vector<SplitRule> rules;
  rules.push_back({least_squares(residuals.data(), static_cast<int>(outputs)), 1, features, 1});
  std::vector<std::uint8_t> drawn(samples.subject_count);

  for (int tree = 0; tree < settings.trees; ++tree) {
    for (std::uint8_t& is_drawn : drawn) is_drawn = random.uniform() < settings.subject_share;
    std::vector<Row> teaching, teaching_at;
    for (Row n = 0; n < rows.size(); ++n) {
      const Row row = rows[n];
      if (!drawn[samples.subject(row)]) continue;
      weights[row] =
          descent(samples, row, &answers[n * outputs], settings, &residuals[row * outputs]);
      teaching_at.push_back(n);
      // A classifier soon has most rows right, and those would crowd out the ones it must learn.
      if (!settings.classify || random.uniform() < 0.02 + 10 * std::abs(residuals[row])) {
        teaching.push_back(row);
      }
    }
    random.keep(teaching, settings.samples_per_tree);
    const std::vector<Node> nodes = grow_tree(samples, std::move(teaching), rules, growth, random);
    const std::vector<std::int32_t> ends = columns.route(nodes, growth.max_depth);

    std::vector<float> moves(nodes.size() * outputs);
    std::vector<double> totals(nodes.size(), kPriorWeight);
    for (const Row n : teaching_at) {
      totals[ends[n]] += weights[rows[n]];
      const float* residual = &residuals[rows[n] * outputs];
      for (std::size_t o = 0; o < outputs; ++o) moves[ends[n] * outputs + o] += residual[o];
    }
    for (std::size_t at = 0; at < nodes.size(); ++at) {
      for (std::size_t o = 0; o < outputs && nodes[at].child == 0; ++o) {
        float& move = moves[at * outputs + o];
        const double steps = std::round(settings.rate * move / totals[at] / settings.step);
        result.values.push_back(static_cast<std::int8_t>(std::clamp(steps, -127.0, 127.0)));
        move = result.values.back() * settings.step;
      }
    }
    for (std::size_t n = 0; n < rows.size(); ++n) {
      const float* move = &moves[ends[n] * outputs];
      for (std::size_t o = 0; o < outputs; ++o) answers[n * outputs + o] += move[o];
    }
    result.roots.push_back(static_cast<std::int32_t>(result.nodes.size()));
    result.nodes.insert(result.nodes.end(), nodes.begin(), nodes.end());
  }
  return result;
}

VECTORISED void sum_leaves(const std::vector<std::int32_t>& leaves, const std::int8_t* values,
                           int outputs, std::size_t voter_count, std::int32_t* sums) {
  for (std::size_t start = 0; start < leaves.size(); start += voter_count) {
    for (std::size_t n = 0; n < voter_count; ++n) {
      const std::int8_t* value = values + static_cast<std::size_t>(leaves[start + n]) * outputs;
      for (int o = 0; o < outputs; ++o) sums[n * outputs + o] += value[o];
    }
  }
}

}  // namespace forest
