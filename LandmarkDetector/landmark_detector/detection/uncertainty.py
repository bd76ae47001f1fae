"""How far to trust each point."""

from dataclasses import dataclass

import numpy as np

from landmark_detector.detection.candidate import Candidate
from landmark_detector.detection.cues import CUES
from landmark_detector.io.records import stored
from stratified_forest.arrays import Array, check_array, require

# Training hides at most half of the landmarks, so nothing is known of scans that show fewer.
_MOST_ABSENT = 0.5
# Below the least score that is recognised, by the standard deviation of right answers' scores.
_FOREIGN_MARGIN = 3.0
# Points between a stack's ends shift by half of what it lacks, which may be 1.5 times the estimate.
_SHARE_OF_SHORTFALL = 0.75


@dataclass(frozen=True, eq=False)
class Verdict:
    radii_mm: Array
    absent: Array
    maybe_absent: Array
    """The absent points, and those that the scan may well not show."""
    doubtful: Array
    score: float
    recognised: bool
    is_foreign: bool
    """Whether the scan plainly does not show the anatomy."""


@stored("uncertainty")
@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Turns cues into radii and statuses. Fitted on subjects that the trees never saw."""

    cue_names: tuple[str, ...]
    step_mm: float
    """Between the voxels that the cues look at."""
    typical_cues: Array
    """(landmarks, cues)"""
    radii_mm: Array
    """(landmarks,) The 90% radius of a point with typical cues."""
    radius_weights: Array
    """(2 * cues,) On the log radius: of a point's excess cues, and of the scan's mean ones."""
    incomplete_weight: float
    """On the log radius: of the chance that the scan lacks its most suspect point."""
    absence_weights: Array
    """(cues + 1,) On the log-odds of absence: of the excess cues, and of a constant."""
    absent_log_odds: float
    doubtful_log_odds: float
    """Above these a point is absent, or doubtful."""
    score_weights: tuple[float, float, float]
    """On the signs of the anatomy. They give a candidate's score."""
    least_score: float
    """Below this, the anatomy is not recognised."""
    most_widening: float
    """A point is doubtful if its radius is more than this many times the typical one."""
    departure_weight: float
    """Of the points' mean distance from the fitted mean shape, which adds to every radius. Few
    specimens cannot show how much harder a new one is, but its own shape can."""
    correlation: Array
    """(3 * landmarks, 3 * landmarks) Of the errors over their radii, along the anatomy's axes."""

    def __post_init__(self) -> None:
        cues = len(self.cue_names)
        require(cues and set(self.cue_names) <= CUES.keys(), "a cue is unknown")
        require(not self.departure_weight or "misfit" in self.cue_names, "a cue is lacking")
        require(0 <= self.departure_weight < 100, "the departure's weight is out of range")
        require(1e-6 < self.step_mm < 1e3, "the cues' step is out of range")
        check_array("radii", self.radii_mm, (None,), (1e-9, 1e5))
        check_array("typical cues", self.typical_cues, (len(self.radii_mm), cues), (0, 100))
        check_array("radius weights", self.radius_weights, (2 * cues,), (-100, 100))
        check_array("absence weights", self.absence_weights, (cues + 1,), (-1e3, 1e3))
        check_array("correlation", self.correlation, (3 * len(self.radii_mm),) * 2, (-1.01, 1.01))

    def absence(self, cues: Array) -> Array:
        """(landmarks,) The log-odds that the scan does not show each."""
        return (cues - self.typical_cues) @ self.absence_weights[:-1] + self.absence_weights[-1]

    def radius_inputs(self, cues: Array, shown: Array) -> Array:
        """Each point's cues beside those of the whole scan: its neighbours' trouble is its own."""
        excess = cues - self.typical_cues
        means = excess[shown].sum(axis=0) / max(shown.sum(), 1)
        of_scan = np.append(means, 0.5 + 0.5 * np.tanh(self.absence(cues).max() / 2))
        return np.hstack([excess, np.broadcast_to(of_scan, (len(excess), len(of_scan)))])

    def assess(
        self, candidate: Candidate, cues: Array, *, is_refused: bool = False, blur_mm: float = 0.0
    ) -> Verdict:
        """`blur_mm` is an error that the cues cannot know of."""
        absence = self.absence(cues)
        absent = (absence > self.absent_log_odds) | (candidate.support <= 0)
        maybe_absent = absent | (absence > self.doubtful_log_odds)
        weights = np.append(self.radius_weights, self.incomplete_weight)
        widening = np.exp(np.clip(self.radius_inputs(cues, ~absent) @ weights, -2, 4))
        if candidate.shortfall_mm is not None:
            lacking_mm = candidate.shortfall_mm[maybe_absent].max(initial=0)
            blur_mm = float(np.hypot(blur_mm, _SHARE_OF_SHORTFALL * lacking_mm))
        radii_mm = np.maximum(np.hypot(self.radii_mm * widening, blur_mm), candidate.tie_mm)
        score = float(signs_of_anatomy(candidate, ~absent) @ self.score_weights)
        is_foreign = is_refused or score < self.least_score - _FOREIGN_MARGIN
        recognised = bool(
            score >= self.least_score
            and np.mean(absent) <= _MOST_ABSENT
            and not (is_refused or candidate.objection)
        )
        doubtful = (radii_mm > self.most_widening * self.radii_mm) | maybe_absent | (not recognised)
        if self.departure_weight and not absent.all():
            misfits = cues[~absent, self.cue_names.index("misfit")]
            departure_mm = self.step_mm * np.expm1(misfits).mean()
            radii_mm = np.hypot(radii_mm, self.departure_weight * departure_mm)
        return Verdict(radii_mm, absent, maybe_absent, doubtful, score, recognised, is_foreign)


def signs_of_anatomy(candidate: Candidate, shown: Array | None) -> Array:
    """What tells the anatomy from anything else."""
    return np.array([candidate.log_odds, candidate.log_support(shown), candidate.likeness])
