// The split objectives. Each turns a node's samples into statistics that add up, so that one
// search serves them all.
#pragma once

#include <memory>
#include <vector>

#include "random.h"
#include "samples.h"

namespace forest {

enum ObjectiveKind { kClassification, kRegression, kStratification, kObjectiveCount };

// Statistics come in blocks of this many numbers; a fixed width lets their sums vectorise.
constexpr int kBlock = 12;
constexpr int kMaxPoseColumns = kBlock - 1;

struct Statistics {
  int width = 0;              // a multiple of kBlock
  std::vector<float> values;  // [sample][width]

  void reset(std::size_t samples, int blocks) {
    width = blocks * kBlock;
    values.assign(samples * width, 0.0f);
  }
  float* of(std::size_t sample) { return &values[sample * width]; }
  std::vector<float> total() const;
};

class Objective {
 public:
  virtual ~Objective() = default;

  // Whether the objective learns from samples off the surface too.
  virtual bool uses_background() const { return false; }

  // Fills in the statistics of these samples. False if there is nothing to separate.
  virtual bool describe(const std::vector<Row>& rows, Random& random, Statistics& statistics) = 0;

  // Impurity of a set times its size, up to a term that no split changes.
  virtual float impurity(const float* sums) const = 0;
};

// `root_rows` are the samples at the tree's root, by which stratification is normalised.
std::unique_ptr<Objective> make_objective(ObjectiveKind kind, const Samples& samples,
                                          const std::vector<Row>& root_rows);

// Squared deviations of `targets`, [sample][output], which may change between trees.
std::unique_ptr<Objective> least_squares(const float* targets, int outputs);

}  // namespace forest
