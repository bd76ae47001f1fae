"""How far to trust each point."""

from dataclasses import dataclass

import numpy as np

from landmark_detector.core.scan import Scan
from landmark_detector.detection.candidate import SUPPORT_FLOOR, Candidate
from landmark_detector.io.records import stored
from stratified_forest import resample
from stratified_forest.arrays import Array, check_array, require

CUES = (
    "weakness",
    "disagreement",
    "blank at the point",
    "blank around it",
    "blank at its earlier place",
)
_BLANK_SIDE = 8
# Training hides at most half of the landmarks, so nothing is known of scans that show fewer.
_MOST_ABSENT = 0.5
# Scores are on the scale of log-odds: twenty times less likely than the least that is recognised.
_FOREIGN_MARGIN = 3.0


def measure_cues(candidate: Candidate, scan: Scan, step_mm: float) -> Array:
    """(landmarks, cues) Each grows as a point becomes less trustworthy."""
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
class Verdict:
    radii_mm: Array
    absent: Array
    doubtful: Array
    score: float
    recognised: bool
    is_foreign: bool
    """Whether the scan plainly does not show the anatomy."""


@stored("uncertainty")
@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Turns cues into radii and statuses. Fitted on subjects that the trees never saw."""

    step_mm: float
    """Between the voxels that are looked at for blanks."""
    typical_cues: Array
    """(landmarks, cues)"""
    radii_mm: Array
    """(landmarks,) The 90% radius of a point with typical cues."""
    radius_weights: Array
    """(2 * cues,) On the log radius: of a point's excess cues, and of the scan's mean ones."""
    absence_weights: Array
    """(cues + 1,) On the log-odds of absence: of the excess cues, and of a constant."""
    support_weight: float
    """Of the mean log support in a candidate's score."""
    least_score: float
    """Below this, the anatomy is not recognised."""
    most_widening: float
    """A point is doubtful if its radius is more than this many times the typical one."""
    correlation: Array
    """(3 * landmarks, 3 * landmarks) Of the errors over their radii, along the anatomy's axes."""

    def __post_init__(self) -> None:
        require(1e-6 < self.step_mm < 1e3, "the step for blanks is out of range")
        check_array("radii", self.radii_mm, (None,), (1e-9, 1e5))
        check_array("typical cues", self.typical_cues, (len(self.radii_mm), len(CUES)), (0, 100))
        check_array("radius weights", self.radius_weights, (2 * len(CUES),), (-100, 100))
        check_array("absence weights", self.absence_weights, (len(CUES) + 1,), (-1e3, 1e3))
        check_array("correlation", self.correlation, (3 * len(self.radii_mm),) * 2, (-1.01, 1.01))

    def assess(self, candidate: Candidate, cues: Array, *, wrong_modality: bool = False) -> Verdict:
        excess = cues - self.typical_cues
        absent = (excess @ self.absence_weights[:-1] + self.absence_weights[-1] > 0) | (
            candidate.support <= 0
        )
        widening = np.exp(np.clip(with_scan_means(excess, ~absent) @ self.radius_weights, -2, 4))
        score = candidate.score(self.support_weight, ~absent)
        recognised = (
            score >= self.least_score and np.mean(absent) <= _MOST_ABSENT and not wrong_modality
        )
        doubtful = (widening > self.most_widening) | (not recognised)
        is_foreign = wrong_modality or score < self.least_score - _FOREIGN_MARGIN
        return Verdict(
            self.radii_mm * widening, absent, doubtful, score, bool(recognised), is_foreign
        )


def with_scan_means(excess: Array, shown: Array) -> Array:
    """Each point's cues beside those of the whole scan: its neighbours' trouble is its own."""
    means = excess[shown].sum(axis=0) / max(shown.sum(), 1)
    return np.hstack([excess, np.broadcast_to(means, excess.shape)])
