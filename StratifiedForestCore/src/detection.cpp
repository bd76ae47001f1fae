#include "detection.h"

#include "parallel.h"
#include "surface_map.h"

namespace forest {
namespace {

// The leaf that a voter reached in one tree.
struct LeafHit {
  Vec3 voter;
  float weight;
  std::size_t leaf;
};

std::vector<LeafHit> collect_hits(const HoughQuery& query, const std::vector<std::int32_t>& leaves,
                                  const std::vector<float>& on_surface, float least_surface) {
  std::vector<LeafHit> hits;
  hits.reserve(leaves.size());
  const std::size_t count = query.voters.size();
  for (std::size_t n = 0; n < count; ++n) {
    if (on_surface[n] <= least_surface) continue;
    const Index3& at = query.voters[n];
    const Vec3 voter{static_cast<float>(at[0]), static_cast<float>(at[1]),
                     static_cast<float>(at[2])};
    const float weight = on_surface[n] / static_cast<float>(query.forest->trees->roots.size());
    for (std::size_t i = n; i < leaves.size(); i += count) {
      hits.push_back({voter, weight, static_cast<std::size_t>(leaves[i])});
    }
  }
  return hits;
}

// The votes on one landmark, weighted as in Eq. 5, and the leaf that cast each.
void cast_votes(const HoughQuery& query, const std::vector<LeafHit>& hits, std::size_t landmark,
                const VotingSettings& settings, std::vector<Vote>& votes,
                std::vector<std::size_t>& leaves) {
  const Forest& forest = *query.forest;
  Vec3 prior = settings.bandwidth;
  for (float& width : prior) width *= settings.prior_width;
  votes.resize(hits.size());
  leaves.resize(hits.size());
  std::size_t count = 0;
  for (const LeafHit& hit : hits) {
    const std::size_t entry = hit.leaf * forest.landmark_count + landmark;
    const float spread = forest.leaves.spreads[entry];
    Vote vote{apply(query.to_voxels, &forest.leaves.offsets[3 * entry]), hit.weight / spread};
    for (int axis = 0; axis < 3; ++axis) vote.position[axis] += hit.voter[axis];
    if (!query.expected.empty()) {
      vote.weight *= kernel(vote.position, query.expected[landmark], prior);
    }
    votes[count] = vote;
    leaves[count] = hit.leaf;
    count += (spread > 0) & (vote.weight > 0);
  }
  votes.resize(count);
}

// The leaves' rotation and size, weighted by what each adds to a peak; and last, the total weight.
std::vector<float> sum_poses(const Forest& forest, const std::vector<Vote>& votes,
                             const std::vector<std::size_t>& leaves, const Vec3& peak,
                             const Vec3& bandwidth) {
  const std::size_t columns = forest.pose_columns;
  std::vector<float> sums(columns + 1);
  for (std::size_t n = 0; n < votes.size() && columns > 0; ++n) {
    const float weight = votes[n].weight * kernel(votes[n].position, peak, bandwidth);
    const float* pose = &forest.leaves.poses[leaves[n] * columns];
    for (std::size_t c = 0; c < columns; ++c) sums[c] += weight * pose[c];
    sums[columns] += weight;
  }
  return sums;
}

std::vector<float> mean_pose(const std::vector<std::vector<float>>& sums_by_landmark) {
  std::vector<float> pose(sums_by_landmark[0].size());
  for (const std::vector<float>& sums : sums_by_landmark) {
    for (std::size_t c = 0; c < pose.size(); ++c) pose[c] += sums[c];
  }
  const float total = pose.back();
  pose.pop_back();
  for (float& value : pose) value = total > 0 ? value / total : 0;
  return pose;
}

Detection answer(const Planes& planes, const HoughQuery& query, const VotingSettings& settings,
                 int threads) {
  const Forest& forest = *query.forest;
  const auto leaves = find_leaves(*forest.trees, planes, query, threads);

  Detection detection;
  std::vector<float> on_surface;
  if (voxel_count(forest.patch_size) > 0 || settings.keep_surface) {
    detection.surface = surface_map(forest, leaves, query.voters, planes.size, threads);
    for (const Index3& at : query.voters) {
      on_surface.push_back(detection.surface[flat_index(planes.size, at[0], at[1], at[2])]);
    }
  } else {
    on_surface = surface_shares(forest, leaves, query.voters.size());
  }

  const auto hits = collect_hits(query, leaves, on_surface, settings.least_surface);
  detection.peaks.resize(forest.landmark_count * settings.peak_count);
  detection.votes.resize(forest.landmark_count);
  std::vector<std::vector<float>> poses(forest.landmark_count);
  parallel_for(forest.landmark_count, threads, [&](std::size_t landmark) {
    std::vector<Vote>& votes = detection.votes[landmark];
    std::vector<std::size_t> casters;
    cast_votes(query, hits, landmark, settings, votes, casters);
    const auto peaks = find_peaks(votes, settings.bandwidth, planes.size, settings.peak_count);
    std::copy(peaks.begin(), peaks.end(), &detection.peaks[landmark * settings.peak_count]);
    poses[landmark] = sum_poses(forest, votes, casters, peaks[0].position, settings.bandwidth);
  });
  detection.pose = mean_pose(poses);
  if (settings.keep_votes) {
    detection.leaf_weights.resize(forest.trees->leaf_count);
    for (const LeafHit& hit : hits) detection.leaf_weights[hit.leaf] += hit.weight;
  } else {
    detection.votes.clear();
  }
  if (!settings.keep_surface) detection.surface = std::vector<float>();
  return detection;
}

}  // namespace

std::vector<Detection> detect(const Planes& planes, const std::vector<HoughQuery>& queries,
                              const VotingSettings& settings, int threads) {
  std::vector<Detection> detections(queries.size());
  const int inner_threads = queries.size() == 1 ? threads : 1;
  parallel_for(queries.size(), threads, [&](std::size_t n) {
    detections[n] = answer(planes, queries[n], settings, inner_threads);
  });
  return detections;
}

}  // namespace forest
