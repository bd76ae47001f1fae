#include "detection.h"

#include "parallel.h"
#include "surface_map.h"

namespace forest {
namespace {

// A voter's say in one tree.
struct Ballot {
  Vec3 voter;
  float weight;
  std::size_t leaf;
};

std::vector<Ballot> collect_ballots(const Query& query, const std::vector<std::int32_t>& leaves,
                                    const std::vector<float>& on_surface, float least_surface) {
  std::vector<Ballot> ballots;
  const std::size_t count = query.voters.size();
  for (std::size_t n = 0; n < count; ++n) {
    if (on_surface[n] <= least_surface) continue;
    const Index3& at = query.voters[n];
    const Vec3 voter{static_cast<float>(at[0]), static_cast<float>(at[1]),
                     static_cast<float>(at[2])};
    const float weight = on_surface[n] / static_cast<float>(query.trees.size());
    for (std::size_t i = n; i < leaves.size(); i += count) {
      ballots.push_back({voter, weight, static_cast<std::size_t>(leaves[i])});
    }
  }
  return ballots;
}

// Calls use(ballot, vote) for each vote on this landmark, weighted as in Eq. 5.
template <typename Use>
void for_each_vote(const Query& query, const std::vector<Ballot>& ballots, std::size_t landmark,
                   const VotingSettings& settings, const Use& use) {
  const Forest& forest = *query.forest;
  Vec3 prior = settings.bandwidth;
  for (float& width : prior) width *= settings.prior_width;
  for (const Ballot& ballot : ballots) {
    const std::size_t entry = ballot.leaf * forest.landmark_count + landmark;
    const float spread = forest.leaves.spreads[entry];
    if (spread <= 0) continue;
    Vote vote{apply(query.frame, &forest.leaves.offsets[3 * entry]), ballot.weight / spread};
    for (int axis = 0; axis < 3; ++axis) vote.position[axis] += ballot.voter[axis];
    if (!query.expected.empty())
      vote.weight *= kernel(vote.position, query.expected[landmark], prior);
    if (vote.weight > 0) use(ballot, vote);
  }
}

// The leaves' rotation and size, weighted by what each leaf adds to the peaks.
std::vector<float> estimate_pose(const Query& query, const std::vector<Ballot>& ballots,
                                 const std::vector<Peak>& peaks, const VotingSettings& settings) {
  const Forest& forest = *query.forest;
  std::vector<float> pose(forest.pose_columns);
  if (pose.empty()) return pose;
  float total = 0;
  for (int landmark = 0; landmark < forest.landmark_count; ++landmark) {
    const Vec3 peak = peaks[landmark * settings.peak_count].position;
    for_each_vote(query, ballots, landmark, settings, [&](const Ballot& ballot, const Vote& vote) {
      const float weight = vote.weight * kernel(vote.position, peak, settings.bandwidth);
      if (weight == 0) return;
      total += weight;
      const float* leaf_pose = &forest.leaves.poses[ballot.leaf * pose.size()];
      for (std::size_t c = 0; c < pose.size(); ++c) pose[c] += weight * leaf_pose[c];
    });
  }
  if (total > 0) {
    for (float& value : pose) value /= total;
  }
  return pose;
}

Detection answer(const Planes& planes, const Query& query, const VotingSettings& settings,
                 int threads) {
  const Forest& forest = *query.forest;
  const auto leaves = find_leaves(*forest.trees, planes, query, threads);

  Detection detection;
  std::vector<float> on_surface;
  if (voxel_count(forest.patch_size) > 0 || settings.keep_surface) {
    detection.surface = surface_map(forest, leaves, query.voters, planes.size);
    for (const Index3& at : query.voters) {
      on_surface.push_back(detection.surface[flat_index(planes.size, at[0], at[1], at[2])]);
    }
  } else {
    on_surface = surface_shares(forest, leaves, query.voters.size());
  }

  const auto ballots = collect_ballots(query, leaves, on_surface, settings.least_surface);
  detection.peaks.resize(forest.landmark_count * settings.peak_count);
  detection.votes.resize(forest.landmark_count);
  parallel_for(forest.landmark_count, threads, [&](std::size_t landmark) {
    std::vector<Vote>& votes = detection.votes[landmark];
    votes.reserve(ballots.size());
    for_each_vote(query, ballots, landmark, settings,
                  [&](const Ballot&, const Vote& vote) { votes.push_back(vote); });
    const auto peaks = find_peaks(votes, settings.bandwidth, planes.size, settings.peak_count);
    std::copy(peaks.begin(), peaks.end(), &detection.peaks[landmark * settings.peak_count]);
  });
  detection.pose = estimate_pose(query, ballots, detection.peaks, settings);
  if (settings.keep_votes) {
    detection.leaf_weights.resize(forest.trees->leaf_count);
    for (const Ballot& ballot : ballots) detection.leaf_weights[ballot.leaf] += ballot.weight;
  } else {
    detection.votes.clear();
  }
  if (!settings.keep_surface) detection.surface = std::vector<float>();
  return detection;
}

}  // namespace

std::vector<Detection> detect(const Planes& planes, const std::vector<Query>& queries,
                              const VotingSettings& settings, int threads) {
  std::vector<Detection> detections(queries.size());
  const int inner_threads = queries.size() == 1 ? threads : 1;
  parallel_for(queries.size(), threads, [&](std::size_t n) {
    detections[n] = answer(planes, queries[n], settings, inner_threads);
  });
  return detections;
}

}  // namespace forest
