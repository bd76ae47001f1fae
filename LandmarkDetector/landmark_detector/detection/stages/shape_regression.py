"""A boosted forest that sees the whole anatomy at once and places all landmarks together."""

from dataclasses import dataclass, replace

import numpy as np

from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.candidate import Candidate, Job
from landmark_detector.detection.features import Lens, Region, View
from stratified_forest import BoostedForest, Question, predict
from stratified_forest.arrays import Array, check_array, require


@dataclass(frozen=True, eq=False)
class ShapeLayout:
    """Where a shape regression looks and who is asked; the same in training and detection."""

    lens: Lens
    voter_offsets: Array
    """(voters, 3) In voxels, from the anatomy's centre."""

    def __post_init__(self) -> None:
        check_array("voter offsets", self.voter_offsets, (None, 3), (-64, 64), integer=True)
        require(0 < len(self.voter_offsets) <= 10_000, "there are no voters, or too many")

    def view(self, job: Job, candidate: Candidate) -> View:
        pose = job.anatomy.fit_pose(candidate.points_lps_mm, candidate.pose)
        border_mm = np.abs(self.voter_offsets).max(axis=0) * self.lens.spacing_mm
        return job.view(Region(pose, -border_mm, border_mm), self.lens)

    def voters(self, view: View) -> Array:
        return view.nearest_voters(np.round(view.to_index(view.pose[:3, 3])) + self.voter_offsets)


@dataclass(frozen=True, eq=False)
class ShapeRegression:
    """Each voter, slightly turned, gives a whole shape; the answer is their median."""

    layout: ShapeLayout
    forest: BoostedForest
    turns: Array
    """(turns, 3, 3) Near the identity. The voters take them in turn."""

    def __post_init__(self) -> None:
        check_array("turns", self.turns, (None, 3, 3), (-2, 2))
        require(0 < len(self.turns) <= 1000, "there are no turns, or too many")

    def check(self, anatomy: Anatomy) -> None:
        require(self.forest.output_count == anatomy.mean_shape_mm.size, "landmark counts differ")
        self.layout.lens.check_fits(self.forest.trees, self.turns)

    def run(self, job: Job, candidates: list[Candidate]) -> list[Candidate]:
        return [self._place(job, candidate) for candidate in candidates]

    def _place(self, job: Job, candidate: Candidate) -> Candidate:
        view = self.layout.view(job, candidate)
        voters = self.layout.voters(view)
        questions = [
            Question(voters[number :: len(self.turns)], frame, job.fold)
            for number, frame in enumerate(view.lens.channels.frame @ self.turns)
        ]
        answers = predict(view.planes, [(self.forest, q) for q in questions], job.threads)
        shapes = [
            q.voters[:, None] + offsets.reshape(-1, self.forest.output_count // 3, 3) @ q.frame.T
            for q, offsets in zip(questions, answers, strict=True)
        ]
        points = view.to_lps(np.median(np.concatenate(shapes), axis=0))
        pose = job.anatomy.fit_pose(points, view.pose)
        return replace(candidate, pose=pose, points_lps_mm=points, view=None)
