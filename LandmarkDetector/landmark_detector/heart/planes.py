"""The heart's standard planes, from its landmarks."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import affine
from landmark_detector.core.landmark import Landmark, Status, status_of
from stratified_forest.arrays import Array

HEART_LABELS = (
    "apex",
    "mitral_centre",
    "RV_insertion_anterior",
    "RV_insertion_inferior",
    "RV_lateral",
)
_LEAST_MM = 1.0


@dataclass(frozen=True, eq=False)
class Heart:
    """Points and unit directions in LPS. The directions across lie square to the long axis."""

    apex: Array
    base: Array
    to_base: Array
    to_anterior_insertion: Array
    to_inferior_insertion: Array
    to_right_ventricle: Array
    to_anterior: Array
    """Along the septum."""
    status: Status
    """That of the least sure of the landmarks that these come from."""
    is_guess: bool

    @classmethod
    def of(cls, landmarks: Iterable[Landmark]) -> "Heart":
        used = [p for p in landmarks if p.position_lps_mm and p.label in HEART_LABELS]
        placed = {p.label: np.array(p.position_lps_mm) for p in used}
        if lacking := [label for label in HEART_LABELS if label not in placed]:
            raise LandmarkError(f"the heart's planes need the landmarks {', '.join(lacking)}")
        apex, base, anterior, inferior, right = (placed[label] for label in HEART_LABELS)
        axis = _unit(base - apex)
        arms = np.array([anterior - apex, inferior - apex, right - apex, anterior - inferior])
        first, second, third, along = map(_unit, arms - np.outer(arms @ axis, axis))
        is_guess = any(point.is_guess for point in used)
        return cls(apex, base, axis, first, second, third, along, status_of(used), is_guess)

    def planes(self) -> dict[str, Array]:
        """(4, 4) each: its right, its down and its normal as columns, and its centre.

        The short axis is seen from the apex, septum to the left. The two-chamber plane lies along
        the septum, apex to the left. The four-chamber plane cuts the right ventricle at its widest,
        apex up.
        """
        septal = self.to_anterior_insertion + self.to_inferior_insertion + self.to_right_ventricle
        to_septum = np.cross(self.to_base, self.to_anterior)
        to_septum *= np.copysign(1, to_septum @ septal)
        sides = {
            "short_axis": (-to_septum, -self.to_anterior),
            "two_chamber": (self.to_base, -self.to_anterior),
            "four_chamber": (-self.to_right_ventricle, self.to_base),
        }
        centre = (self.apex + self.base) / 2
        return {
            name: affine(np.column_stack([right, down, np.cross(right, down)]), centre)
            for name, (right, down) in sides.items()
        }


def is_heart(labels: Iterable[str]) -> bool:
    return set(labels) >= set(HEART_LABELS)


def _unit(vector: Array) -> Array:
    if (length := np.linalg.norm(vector)) < _LEAST_MM:
        raise LandmarkError("the heart's landmarks coincide, or lie on its long axis")
    return vector / length
