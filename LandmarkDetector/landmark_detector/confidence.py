"""How far to trust each point."""

from dataclasses import dataclass

import numpy as np

from landmark_detector.stages.candidate import Candidate
from stratified_forest.arrays import Array, check_array, require


@dataclass(frozen=True, eq=False)
class Confidence:
    """Turns the votes' support into a radius and a doubt. Fitted on subjects left out."""

    radii_mm: Array
    """(landmarks,) The 90% radius at typical support."""
    typical_support: Array
    """(landmarks,)"""
    exponent: float
    """The radius grows as this power of typical over actual support."""
    least_score: float
    """Below this score the anatomy as a whole is in doubt."""
    least_relative_support: float
    """Below this share of its typical support a point is in doubt."""

    def __post_init__(self) -> None:
        check_array("radii", self.radii_mm, (None,), (0, 1e5))
        check_array("typical support", self.typical_support, self.radii_mm.shape, (1e-9, 1))
        require(0 <= self.exponent <= 4, "the radius exponent is out of range")

    def radii_of(self, candidate: Candidate) -> Array:
        return self.radii_mm * np.maximum(self._relative(candidate), 0.01) ** -self.exponent

    def recognises(self, candidate: Candidate) -> bool:
        return candidate.score >= self.least_score

    def doubts(self, candidate: Candidate) -> Array:
        weak = self._relative(candidate) < self.least_relative_support
        return weak | (not self.recognises(candidate))

    def _relative(self, candidate: Candidate) -> Array:
        return candidate.support / self.typical_support
