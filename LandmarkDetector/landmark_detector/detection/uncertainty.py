"""How far to trust each point."""

from dataclasses import dataclass

import numpy as np

from landmark_detector.core.scan import Scan
from landmark_detector.detection.candidate import SUPPORT_FLOOR, Candidate
from stratified_forest import resample
from stratified_forest.arrays import Array, check_array, require

CLUES = (
    "weakness",
    "disagreement",
    "blank at the point",
    "blank around it",
    "blank at its earlier place",
)
_BLANK_SIDE = 8


def measure_clues(candidate: Candidate, scan: Scan, step_mm: float) -> Array:
    """(landmarks, clues) Each grows as a point becomes less trustworthy."""
    points = candidate.points_lps_mm
    earlier = candidate.history[0] if candidate.history else points
    steps = np.maximum(np.round(step_mm / scan.grid.spacing_mm), 1)
    here, before = (_blanks(scan, places, steps) for places in (points, earlier))
    return np.column_stack(
        [
            -np.log(np.maximum(candidate.support, SUPPORT_FLOOR)),
            np.log(np.linalg.norm(points - earlier, axis=1) / step_mm + 1),
            here[:, 2:-2, 2:-2, 2:-2].mean(axis=(1, 2, 3)),
            here.mean(axis=(1, 2, 3)),
            before.mean(axis=(1, 2, 3)),
        ]
    )


def _blanks(scan: Scan, points_lps_mm: Array, steps: Array) -> Array:
    """[point, k, j, i] Which voxels about each point are outside, or equal their neighbours.

    Measured values are noisy, so only what was blanked or clipped is exactly flat.
    """
    to_index = np.diag([*steps, 1.0])
    cubes = []
    for centre in np.round(scan.grid.to_index(points_lps_mm)):
        to_index[:3, 3] = centre - steps * (_BLANK_SIDE // 2 - 1)
        cubes.append(resample(scan.voxels, to_index, (_BLANK_SIDE,) * 3, nearest=True))
    values = np.array(cubes)
    own = values[:, :-1, :-1, :-1]
    neighbours = (values[:, 1:, :-1, :-1], values[:, :-1, 1:, :-1], values[:, :-1, :-1, 1:])
    return np.isnan(own) | (np.sum([own == other for other in neighbours], axis=0) >= 2)


@dataclass(frozen=True, eq=False)
class Judgement:
    radii_mm: Array
    absent: Array
    doubtful: Array
    merit: float
    recognised: bool


@dataclass(frozen=True, eq=False)
class Confidence:
    """Turns clues into radii and statuses. Fitted on subjects that the trees never saw."""

    step_mm: float
    """Between the voxels that are looked at for blanks."""
    typical_clues: Array
    """(landmarks, clues)"""
    radii_mm: Array
    """(landmarks,) The 90% radius of a point with typical clues."""
    radius_weights: Array
    """(2 * clues,) On the log radius: of a point's excess clues, and of the scan's mean ones."""
    absence_weights: Array
    """(clues + 1,) On the log-odds of absence: of the excess clues, and of a constant."""
    least_merit: float
    """Below this, the anatomy is not recognised."""
    most_widening: float
    """A point is doubtful if its radius is more than this many times the typical one."""
    correlation: Array
    """(3 * landmarks, 3 * landmarks) Of the errors over their radii, in the anatomy's frame."""

    def __post_init__(self) -> None:
        require(1e-6 < self.step_mm < 1e3, "the step for blanks is out of range")
        check_array("radii", self.radii_mm, (None,), (1e-9, 1e5))
        check_array("typical clues", self.typical_clues, (len(self.radii_mm), len(CLUES)), (0, 100))
        check_array("radius weights", self.radius_weights, (2 * len(CLUES),), (-100, 100))
        check_array("absence weights", self.absence_weights, (len(CLUES) + 1,), (-1e3, 1e3))
        check_array("correlation", self.correlation, (3 * len(self.radii_mm),) * 2, (-1.01, 1.01))

    def judge(self, candidate: Candidate, clues: Array) -> Judgement:
        excess = clues - self.typical_clues
        absent = (excess @ self.absence_weights[:-1] + self.absence_weights[-1] > 0) | (
            candidate.support <= 0
        )
        widening = np.exp(np.clip(with_scan_means(excess, ~absent) @ self.radius_weights, -2, 4))
        merit = candidate.merit(~absent)
        recognised = merit >= self.least_merit and np.mean(absent) <= 0.5
        doubtful = (widening > self.most_widening) | (not recognised)
        return Judgement(self.radii_mm * widening, absent, doubtful, merit, bool(recognised))


def with_scan_means(excess: Array, shown: Array) -> Array:
    """Each point's clues beside those of the whole scan: its neighbours' trouble is its own."""
    means = excess[shown].sum(axis=0) / max(shown.sum(), 1)
    return np.hstack([excess, np.broadcast_to(means, excess.shape)])
