// What a forest is trained on. The arrays belong to the caller.
#pragma once

#include <cmath>
#include <cstdint>

#include "forest.h"

namespace forest {

using Row = std::uint32_t;

struct Feature {
  std::int16_t first, second;
};

struct Samples {
  std::size_t count;
  int probe_count, landmark_count, patch_bits, pose_columns, global_count, subject_count;

  const std::uint8_t* values;      // [sample][probe]
  const float* offsets;            // [sample][landmark][3]; NaN for a missing landmark
  const std::uint8_t* on_surface;  // [sample]; only these samples teach votes
  const std::uint8_t* patches;     // [sample][byte]
  const std::int32_t* images;      // [sample]: the image it was drawn from

  const std::int32_t* subjects;  // [image]
  const float* poses;            // [image][pose column]: rotation columns, then one for size
  const std::uint8_t* globals;   // [image][global feature]

  int source(Row row, int index) const {
    if (index < probe_count) return values[std::size_t{row} * probe_count + index];
    if (index == probe_count) return 0;
    return globals[static_cast<std::size_t>(images[row]) * global_count + index - probe_count - 1];
  }
  int feature(Row row, Feature feature) const {
    return source(row, feature.first) - source(row, feature.second);
  }
  // Null if the sample teaches nothing about this landmark.
  const float* offset(Row row, int landmark) const {
    const float* found = offsets + (std::size_t{row} * landmark_count + landmark) * 3;
    return on_surface[row] && !std::isnan(found[0]) ? found : nullptr;
  }
  const std::uint8_t* patch(Row row) const { return patches + row * patch_bytes(patch_bits); }
  const float* pose(Row row) const {
    return poses + static_cast<std::size_t>(images[row]) * pose_columns;
  }
  int subject(Row row) const { return subjects[images[row]]; }
};

}  // namespace forest
