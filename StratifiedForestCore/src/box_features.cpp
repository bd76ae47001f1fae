#include "box_features.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace forest {

Sources::Sources(const Planes& planes, const std::vector<Probe>& probes, const Matrix3& to_voxels,
                 const std::vector<std::uint8_t>& globals)
    : planes_(planes) {
  const std::size_t plane_size = voxel_count(planes.size);
  if (plane_size * planes.count > std::size_t{std::numeric_limits<std::int32_t>::max()}) {
    throw std::invalid_argument("the planes hold more than 2^31 values");
  }
  entries_.reserve(probes.size() + 1 + globals.size());
  for (const Probe& probe : probes) {
    if (probe.plane < 0 || probe.plane >= planes.count) {
      throw std::invalid_argument("a probe reads a plane that was not computed");
    }
    const Vec3 offset = apply(to_voxels, probe.offset.data());
    Index3 step;
    for (int axis = 0; axis < 3; ++axis) {
      if (!(std::abs(offset[axis]) < static_cast<float>(planes.size[axis]) - 0.5f)) {
        throw std::invalid_argument("a probe reaches across the whole grid");
      }
      step[axis] = static_cast<int>(offset[axis] + std::copysign(0.5f, offset[axis]));
      reach_[axis] = std::max(reach_[axis], std::abs(step[axis]));
    }
    const std::ptrdiff_t flat = flat_index(planes.size, step[0], step[1], step[2]) +
                                static_cast<std::ptrdiff_t>(probe.plane * plane_size);
    entries_.push_back({static_cast<std::int32_t>(flat), 255, 0});
  }
  entries_.push_back({0, 0, 0});
  for (const std::uint8_t value : globals) entries_.push_back({0, 0, value});
}

std::vector<const std::uint8_t*> Sources::locate(const std::vector<Index3>& voters) const {
  std::vector<const std::uint8_t*> places(voters.size());
  for (std::size_t n = 0; n < voters.size(); ++n) {
    const Index3& voter = voters[n];
    for (int axis = 0; axis < 3; ++axis) {
      if (voter[axis] < reach_[axis] || voter[axis] >= planes_.size[axis] - reach_[axis]) {
        throw std::invalid_argument("a voter lies too near the grid's border for its probes");
      }
    }
    places[n] = planes_.data + flat_index(planes_.size, voter[0], voter[1], voter[2]);
  }
  return places;
}

void read_probes(const Planes& planes, const std::vector<Probe>& probes, const Matrix3& to_voxels,
                 const std::vector<Index3>& voters, std::uint8_t* values) {
  const Sources sources(planes, probes, to_voxels, {});
  const int probe_count = static_cast<int>(probes.size());
  for (const std::uint8_t* voter : sources.locate(voters)) {
    for (int probe = 0; probe < probe_count; ++probe) {
      *values++ = static_cast<std::uint8_t>(sources.read(voter, probe));
    }
  }
}

}  // namespace forest
