// The Hough map of a set of votes, and its peak. Positions and bandwidths are in voxels.
#pragma once

#include <vector>

#include "grid.h"

namespace forest {

struct Vote {
  Vec3 position;
  float weight;
};

struct Peak {
  Vec3 position;  // NaN if the votes on the grid give no such peak
  float height;   // the Hough map's value there
  float support;  // the height as a share of all the votes' weight
};

// The Gaussian kernel of Eq. 5, 1 at its centre.
float kernel(const Vec3& a, const Vec3& b, const Vec3& bandwidth);

// Eq. 6, without building the map: the densest cells of a coarse histogram, then mean shift.
// Gives `count` peaks that lie well apart, densest first.
std::vector<Peak> find_peaks(const std::vector<Vote>& votes, const Vec3& bandwidth,
                             const Index3& size, int count);

// Eq. 5 at every voxel of `map`, which must start at zero.
void hough_map(const std::vector<Vote>& votes, const Vec3& bandwidth, const Index3& size,
               float* map);

}  // namespace forest
