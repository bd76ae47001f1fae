"""The paper's forests: a surface map, a Hough map per landmark, and rotation and size."""

from dataclasses import dataclass, replace

import numpy as np

from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.candidate import Candidate, Context, or_else
from landmark_detector.detection.evidence import HoughEvidence
from landmark_detector.detection.features import FeatureGrid, FeatureVolume, Region
from landmark_detector.detection.stage import Stage
from landmark_detector.io.records import stored
from stratified_forest import ByteScale, Detection, Forest, Query, Voting, describe_image, detect
from stratified_forest.arrays import Array, check_array, require


@stored("hough layout")
@dataclass(frozen=True, eq=False)
class HoughLayout:
    """Where a Hough stage looks and who votes; the same in training and detection."""

    feature_grid: FeatureGrid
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

    @property
    def bandwidth_voxels(self) -> Array:
        return self.bandwidth / self.feature_grid.channels.spacing

    def features(self, context: Context, candidate: Candidate) -> FeatureVolume:
        if self.border_mm is None:
            return context.features(context.whole_scan(), self.feature_grid)
        region = Region.around(candidate.pose, candidate.points_lps_mm, self.border_mm)
        return context.features(region, self.feature_grid)


@stored("second forest")
@dataclass(frozen=True, eq=False)
class SecondForest:
    """It stratifies on global features of the first forest's answer."""

    forest: Forest
    global_scale: ByteScale


@stored("hough forests")
@dataclass(frozen=True, eq=False)
class HoughForests(Stage):
    """One or two forests that vote for all landmarks together. They ignore pins."""

    layout: HoughLayout
    forest: Forest
    second: SecondForest | None
    least_surface: float
    """Voters no more likely than this to lie on the surface stay silent."""

    map_kinds = HoughEvidence.landmark_kinds + HoughEvidence.shared_kinds

    def check(self, anatomy: Anatomy) -> None:
        grid, shape = self.layout.feature_grid, anatomy.mean_shape_mm
        global_counts = {self.forest: 0}
        if self.second:
            count = len(describe_image(shape, np.zeros((2, 2, 2)), grid.channels))
            require(count == len(self.second.global_scale.low), "the global features do not match")
            global_counts[self.second.forest] = count
        for forest, count in global_counts.items():
            require(forest.landmark_count == len(shape), "landmark counts differ")
            require(forest.poses.shape[1] == anatomy.pose_columns, "the leaves' poses are wrong")
            grid.check_fits(forest.trees, patch_size=forest.patch_size, global_count=count)

    def run(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        return [self._place(context, candidate) for candidate in candidates]

    def first_answer(
        self, context: Context, volume: FeatureVolume, candidate: Candidate
    ) -> tuple[Array, Array]:
        """The first forest's points, and the global features that they and its surface map give."""
        start = candidate.points_lps_mm
        points, found = self._vote(self.forest, context, volume, start, np.zeros(0, np.uint8))
        channels = volume.feature_grid.channels
        return points, describe_image(volume.to_index(points), found.surface, channels)

    def _place(self, context: Context, candidate: Candidate) -> Candidate:
        volume = self.layout.features(context, candidate)
        forest, start, global_bytes = self.forest, candidate.points_lps_mm, np.zeros(0, np.uint8)
        if self.second:
            start, global_features = self.first_answer(context, volume, candidate)
            forest = self.second.forest
            global_bytes = self.second.global_scale.apply(global_features)
        points, found = self._vote(forest, context, volume, start, global_bytes)
        bandwidth = self.layout.bandwidth_voxels
        return replace(
            candidate,
            pose=context.anatomy.described_pose(found.pose, volume.pose, points.mean(axis=0)),
            points_lps_mm=points,
            support=found.support,
            evidence=HoughEvidence(
                volume.grid, bandwidth, found.votes, found.surface, found.leaf_weights
            ),
        )

    def _vote(
        self,
        forest: Forest,
        context: Context,
        volume: FeatureVolume,
        start_lps_mm: Array,
        global_bytes: Array,
    ) -> tuple[Array, Detection]:
        layout = self.layout
        to_voxels = layout.feature_grid.channels.to_voxels
        query = Query(volume.voters(layout.stride), to_voxels, global_bytes)
        if layout.border_mm is not None:
            query = replace(query, expected=volume.to_index(start_lps_mm))
        voting = Voting(
            layout.bandwidth_voxels, self.least_surface, keep_votes=True, keep_surface=True
        )
        [found] = detect(volume.planes, [(forest, query)], voting, context.threads)
        return or_else(volume.to_lps(found.peaks), start_lps_mm), found
