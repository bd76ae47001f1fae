// Box features. A probe reads one plane at an offset from the voter, and so gives a box's mean.
// A feature is one source minus another, where the sources are numbered:
//   0 ... probes - 1   the probes
//   probes             zero, which makes a single-box feature
//   probes + 1 ...     the global features, the same for every voter of an image
#pragma once

#include <cstdint>
#include <vector>

#include "grid.h"

namespace forest {

struct Planes {
  const std::uint8_t* data;  // [plane][k][j][i]
  int count;
  Index3 size;
};

struct Probe {
  int plane;
  Vec3 offset;  // in the forest's units
};

// The sources of a forest, laid out for one image and one map to its voxels.
class Sources {
 public:
  Sources(const Planes& planes, const std::vector<Probe>& probes, const Matrix3& to_voxels,
          const std::vector<std::uint8_t>& globals);

  // The voters' voxels in the first plane. Throws if a probe of any voter would leave the grid.
  std::vector<const std::uint8_t*> locate(const std::vector<Index3>& voters) const;

  int read(const std::uint8_t* voter, int source) const {
    const Entry& entry = entries_[source];
    return (voter[entry.step] & entry.mask) | entry.constant;
  }

 private:
  // Constants read the voter's own voxel and mask it away, which spares traversal a branch.
  struct Entry {
    std::int32_t step;
    std::uint8_t mask;
    std::uint8_t constant;
  };

  Planes planes_;
  std::vector<Entry> entries_;
  Index3 reach_{};
};

// `values` receives [voter][probe].
void read_probes(const Planes& planes, const std::vector<Probe>& probes, const Matrix3& to_voxels,
                 const std::vector<Index3>& voters, std::uint8_t* values);

}  // namespace forest
