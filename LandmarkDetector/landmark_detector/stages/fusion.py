"""Reconciling the local forests, which each see one landmark, with the shape as a whole."""

from dataclasses import dataclass, replace

import numpy as np

from landmark_detector.anatomy import Anatomy
from landmark_detector.geometry import untransform
from landmark_detector.stages.candidate import Candidate, Job
from stratified_forest.arrays import Array, check_array, require


def discrepancies(candidate: Candidate, anatomy: Anatomy) -> Array:
    """How the points differ from the mean shape and from the points before them, and a constant."""
    points = untransform(candidate.pose, candidate.points_lps_mm)
    earlier = points
    if candidate.earlier_points_lps_mm is not None:
        earlier = untransform(candidate.pose, candidate.earlier_points_lps_mm)
    return np.append([points - anatomy.mean_shape_mm, earlier - points], anatomy.radius_mm)


@dataclass(frozen=True, eq=False)
class Fusion:
    """A linear correction of all points, in the anatomy's frame."""

    weights: Array
    """(6 * landmarks + 1, 3 * landmarks)"""

    def __post_init__(self) -> None:
        check_array("fusion weights", self.weights, (None, None), (-100, 100))

    def check(self, anatomy: Anatomy) -> None:
        outputs = anatomy.mean_shape_mm.size
        require(self.weights.shape == (2 * outputs + 1, outputs), "landmark counts differ")

    def run(self, job: Job, candidates: list[Candidate]) -> list[Candidate]:
        return [self._correct(candidate, job.anatomy) for candidate in candidates]

    def _correct(self, candidate: Candidate, anatomy: Anatomy) -> Candidate:
        moves = (discrepancies(candidate, anatomy) @ self.weights).reshape(-1, 3)
        points = candidate.points_lps_mm + moves @ candidate.pose[:3, :3].T
        return replace(
            candidate, points_lps_mm=points, pose=anatomy.fit_pose(points, candidate.pose)
        )
