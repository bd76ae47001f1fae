"""Reconciling the local forests, which each see one landmark, with the shape as a whole."""

from dataclasses import dataclass, replace

import numpy as np

from landmark_detector.core.geometry import untransform
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.candidate import Candidate, Context
from landmark_detector.detection.stage import Stage
from landmark_detector.io.records import stored
from stratified_forest.arrays import Array, check_array

REMEMBERED = 3


def discrepancies(candidate: Candidate, anatomy: Anatomy) -> Array:
    """[kind, landmark, axis] From the points to the mean shape, and to their earlier places."""
    now = [candidate.points_lps_mm]
    points, *earlier = untransform(
        candidate.pose, np.array([*now, *candidate.history, *now * REMEMBERED])
    )
    return np.array([anatomy.mean_shape_mm, *earlier[:REMEMBERED]]) - points


def joint_inputs(gaps: Array, anatomy: Anatomy) -> Array:
    return np.append(gaps[:2], anatomy.scale_mm)


@stored("linear correction")
@dataclass(frozen=True, eq=False)
class LinearCorrection(Stage):
    """A linear correction of all points, along the anatomy's axes. It ignores pins."""

    pulls: Array
    """(kinds, landmarks) How far each point goes along each of its own discrepancies."""
    weights: Array
    """(6 * landmarks + 1, 3 * landmarks) On the discrepancies of all points."""

    def check(self, anatomy: Anatomy) -> None:
        count = len(anatomy.mean_shape_mm)
        check_array("correction pulls", self.pulls, (1 + REMEMBERED, count), (-100, 100))
        check_array("correction weights", self.weights, (6 * count + 1, 3 * count), (-100, 100))

    def moves(self, gaps: Array, anatomy: Anatomy) -> Array:
        together = joint_inputs(gaps, anatomy) @ self.weights
        return np.einsum("kl,kla->la", self.pulls, gaps) + together.reshape(-1, 3)

    def run(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        return [self._correct(candidate, context.anatomy) for candidate in candidates]

    def _correct(self, candidate: Candidate, anatomy: Anatomy) -> Candidate:
        moves = self.moves(discrepancies(candidate, anatomy), anatomy)
        points = candidate.points_lps_mm + moves @ candidate.pose[:3, :3].T
        return replace(
            candidate, points_lps_mm=points, pose=anatomy.fit_pose(points, candidate.pose)
        )
