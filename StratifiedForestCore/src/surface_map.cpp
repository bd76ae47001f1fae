#include "surface_map.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace forest {
namespace {

// For each byte, its eight bits as eight bytes: one addition then counts eight voxels.
const std::array<std::uint64_t, 256> kSpreadBits = [] {
  std::array<std::uint64_t, 256> table{};
  for (int byte = 0; byte < 256; ++byte) {
    std::uint8_t bits[8];
    for (int bit = 0; bit < 8; ++bit) bits[bit] = (byte >> bit) & 1;
    std::memcpy(&table[byte], bits, 8);
  }
  return table;
}();

}  // namespace

std::vector<float> surface_shares(const Forest& forest, const std::vector<std::int32_t>& leaves,
                                  std::size_t voter_count) {
  std::vector<float> shares(voter_count);
  if (leaves.empty()) return shares;
  const float per_tree = static_cast<float>(voter_count) / static_cast<float>(leaves.size());
  for (std::size_t start = 0; start < leaves.size(); start += voter_count) {
    for (std::size_t n = 0; n < voter_count; ++n) {
      shares[n] += per_tree * forest.leaves.surface_shares[leaves[start + n]];
    }
  }
  return shares;
}

std::vector<float> surface_map(const Forest& forest, const std::vector<std::int32_t>& leaves,
                               const std::vector<Index3>& voters, const Index3& size) {
  std::vector<float> map(voxel_count(size));
  const Index3 patch = forest.patch_size;
  const std::size_t bytes = patch_bytes(voxel_count(patch));
  if (bytes == 0) {
    const std::vector<float> shares = surface_shares(forest, leaves, voters.size());
    for (std::size_t n = 0; n < voters.size(); ++n) {
      map[flat_index(size, voters[n][0], voters[n][1], voters[n][2])] = shares[n];
    }
    return map;
  }

  std::vector<float> covers(map.size());
  std::vector<std::uint64_t> counts(bytes);
  for (std::size_t n = 0; n < voters.size(); ++n) {
    Index3 corner;
    for (int axis = 0; axis < 3; ++axis) {
      corner[axis] = voters[n][axis] - patch[axis] / 2;
      if (corner[axis] < 0 || corner[axis] + patch[axis] > size[axis]) {
        throw std::invalid_argument("a voter lies too near the grid's border for its patch");
      }
    }
    std::fill(counts.begin(), counts.end(), 0);
    float trees = 0;
    for (std::size_t at = n; at < leaves.size(); at += voters.size(), ++trees) {
      const std::uint8_t* bits = &forest.leaves.patches[leaves[at] * bytes];
      for (std::size_t byte = 0; byte < bytes; ++byte) counts[byte] += kSpreadBits[bits[byte]];
    }
    const auto* count = reinterpret_cast<const std::uint8_t*>(counts.data());
    for (int k = 0; k < patch[2]; ++k) {
      for (int j = 0; j < patch[1]; ++j) {
        const std::ptrdiff_t row = flat_index(size, corner[0], corner[1] + j, corner[2] + k);
        for (int i = 0; i < patch[0]; ++i) {
          map[row + i] += *count++;
          covers[row + i] += trees;
        }
      }
    }
  }
  for (std::size_t i = 0; i < map.size(); ++i) map[i] /= std::max(covers[i], 1.0f);
  return map;
}

}  // namespace forest
