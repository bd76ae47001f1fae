"""The paper's forest: a surface map, a Hough map per landmark, and rotation and size."""

from dataclasses import dataclass, replace

import numpy as np

from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.candidate import Candidate, Job, or_else
from landmark_detector.detection.evidence import HoughEvidence
from landmark_detector.detection.features import Lens, Region, View
from stratified_forest import ByteScale, Forest, Question, Voting, describe_image, detect
from stratified_forest.arrays import Array, check_array, require

_LEAST_SURFACE = 0.1


@dataclass(frozen=True, eq=False)
class HoughLayout:
    """Where a Hough stage looks and who votes; the same in training and detection."""

    lens: Lens
    border_mm: float | None
    """Voters cover the candidate's points and this much more; None for the whole scan."""
    stride: Array
    """(3,) Voxels between voters."""
    bandwidth: float
    """Of the voting kernel, in the forest's units."""

    def __post_init__(self) -> None:
        check_array("stride", self.stride, (3,), (1, 16), integer=True)
        require(self.border_mm is None or 0 <= self.border_mm < 1e4, "the border is out of range")
        require(0.5 <= self.bandwidth <= 20, "the bandwidth is out of range")

    def view(self, job: Job, candidate: Candidate, second: bool) -> View:
        """A second forest looks at just what the first did."""
        if second and candidate.view is not None:
            return candidate.view
        if self.border_mm is None:
            return job.view(job.whole_scan(), self.lens)
        region = Region.around(candidate.pose, candidate.points_lps_mm, self.border_mm)
        return job.view(region, self.lens)


def global_features(candidate: Candidate) -> Array:
    """What the first forest's answer says of the whole image."""
    view, evidence = candidate.view, candidate.evidence
    if view is None or not isinstance(evidence, HoughEvidence):
        raise ValueError("a second forest must follow a first")
    points = view.to_index(candidate.points_lps_mm)
    return describe_image(points, evidence.surface, view.lens.channels)


@dataclass(frozen=True, eq=False)
class HoughStage:
    """One forest that votes for all landmarks together."""

    layout: HoughLayout
    forest: Forest
    global_scale: ByteScale | None
    """Present in a second forest, which stratifies on the first one's answer."""

    def check(self, anatomy: Anatomy) -> None:
        require(self.forest.landmark_count == len(anatomy.mean_shape_mm), "landmark counts differ")
        require(self.forest.poses.shape[1] == anatomy.pose_columns, "the leaves' poses are wrong")
        lens, count = self.layout.lens, 0
        if self.global_scale is not None:
            count = len(describe_image(anatomy.mean_shape_mm, np.zeros((2, 2, 2)), lens.channels))
            require(count == len(self.global_scale.low), "the global features do not match")
        lens.check_fits(self.forest.trees, patch_size=self.forest.patch_size, global_count=count)

    def run(self, job: Job, candidates: list[Candidate]) -> list[Candidate]:
        return [self._vote(job, candidate) for candidate in candidates]

    def _vote(self, job: Job, candidate: Candidate) -> Candidate:
        layout, channels = self.layout, self.layout.lens.channels
        view = layout.view(job, candidate, second=self.global_scale is not None)
        features = np.zeros(0, np.uint8)
        if self.global_scale is not None:
            features = self.global_scale.apply(global_features(candidate))
        voters = view.voters(layout.stride)
        question = Question(voters, channels.frame, job.fold, features)
        if layout.border_mm is not None:
            question = replace(question, expected=view.to_index(candidate.points_lps_mm))
        bandwidth = layout.bandwidth / channels.spacing
        voting = Voting(bandwidth, _LEAST_SURFACE, keep_votes=True, keep_surface=True)
        [found] = detect(view.planes, [(self.forest, question)], voting, job.threads)
        points = or_else(view.to_lps(found.peaks), candidate.points_lps_mm)
        return Candidate(
            pose=job.anatomy.described_pose(found.pose, view.pose, points.mean(axis=0)),
            points_lps_mm=points,
            support=found.support,
            score=candidate.score,
            evidence=HoughEvidence(
                view.grid, bandwidth, found.votes, found.surface, found.leaf_weights
            ),
            view=view,
        )
