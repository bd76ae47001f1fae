"""Small forests, one per landmark, that look closely in the anatomy's own frame."""

from dataclasses import dataclass, replace

import numpy as np

from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.candidate import Beam, Candidate, Job, or_else
from landmark_detector.detection.features import Lens, Region, View
from stratified_forest import Forest, Question, Voting, detect
from stratified_forest.arrays import Array, check_array, require


@dataclass(frozen=True, eq=False)
class LocalLayout:
    """Where a refinement looks and who votes; the same in training and detection."""

    lens: Lens
    voter_offsets: Array
    """(voters, 3) In voxels, from the point being refined."""
    bandwidth: float
    """Of the voting kernel, in the forest's units."""

    def __post_init__(self) -> None:
        check_array("voter offsets", self.voter_offsets, (None, 3), (-64, 64), integer=True)
        require(0 < len(self.voter_offsets) <= 100_000, "there are no voters, or too many")
        require(0.5 <= self.bandwidth <= 20, "the bandwidth is out of range")

    def view(self, job: Job, candidate: Candidate) -> View:
        pose = job.anatomy.upright(job.anatomy.fit_pose(candidate.points_lps_mm, candidate.pose))
        border_mm = np.abs(self.voter_offsets).max(axis=0) * self.lens.spacing_mm
        return job.view(Region.around(pose, candidate.points_lps_mm, border_mm), self.lens)


@dataclass(frozen=True, eq=False)
class Refinement:
    """One round of local forests."""

    layout: LocalLayout
    forests: tuple[Forest, ...]
    beam: Beam
    passes: int
    """Each draws its voters around the points of the one before."""

    def check(self, anatomy: Anatomy) -> None:
        require(len(self.forests) == len(anatomy.mean_shape_mm), "landmark counts differ")
        require(1 <= self.passes <= 10, "the number of passes is out of range")
        require(all(f.landmark_count == 1 for f in self.forests), "a local forest has one landmark")
        for forest in self.forests:
            self.layout.lens.check_fits(forest.trees, patch_size=forest.patch_size)

    def run(self, job: Job, candidates: list[Candidate]) -> list[Candidate]:
        return self.beam.narrow([self._refine(job, candidate) for candidate in candidates])

    def _refine(self, job: Job, candidate: Candidate) -> Candidate:
        layout, channels = self.layout, self.layout.lens.channels
        view = layout.view(job, candidate)
        points, voting = candidate.points_lps_mm, Voting(layout.bandwidth / channels.spacing)
        for _ in range(self.passes):
            queries = [
                (
                    forest,
                    Question(view.voters_near(at, layout.voter_offsets), channels.frame, job.fold),
                )
                for forest, at in zip(self.forests, points, strict=True)
            ]
            answers = detect(view.planes, queries, voting, job.threads)
            points = or_else(view.to_lps(np.concatenate([own.peaks for own in answers])), points)
        support = np.concatenate([answer.support for answer in answers])
        return replace(
            candidate,
            pose=job.anatomy.fit_pose(points, view.pose),
            points_lps_mm=points,
            history=(candidate.points_lps_mm, *candidate.history),
            support=support,
            view=None,
        )
