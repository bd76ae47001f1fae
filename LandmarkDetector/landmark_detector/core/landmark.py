"""A named point, as users get it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from landmark_detector.core.errors import LandmarkError, some_of
from landmark_detector.core.geometry import Grid, onto_plane
from stratified_forest.arrays import Array

Status = Literal["found", "doubtful", "absent", "corrected", "accepted"]
_LEAST_SURE_FIRST: tuple[Status, ...] = ("absent", "doubtful", "found", "corrected", "accepted")
UNSURE = _LEAST_SURE_FIRST[:2]
Position = tuple[float, float, float]
SIGMAS_PER_RADIUS = 2.5
"""Nine tenths of a round Gaussian in 3D lie within this many standard deviations."""
SIGMAS_PER_FLAT_RADIUS = 2.146
"""Likewise in 2D: the square root of -2 ln 0.1."""


@dataclass(frozen=True)
class Landmark:
    """An absent landmark has neither position nor radius. Nor has a person's point a radius."""

    label: str
    status: Status
    position_lps_mm: Position | None = None
    radius90_mm: float | None = None
    """Nine times in ten, the true point lies within this distance."""
    pinned: bool = False
    """Whether a person moved it, accepted it or marked it absent."""

    @property
    def is_decided(self) -> bool:
        """Whether it needs no review. A line that someone drew pins nothing, but is theirs."""
        return self.pinned or self.status == "corrected"

    @property
    def is_guess(self) -> bool:
        """Whether it is from a scan in which the anatomy was not recognised."""
        return self.status == "doubtful" and self.radius90_mm is None


Points = Mapping[str, Sequence[float] | Array | None] | Iterable[Landmark]
"""Positions in LPS by label, with None for "absent"; or landmarks, each with its status."""


def as_landmarks(points: Points) -> list[Landmark]:
    if isinstance(points, Mapping):
        return [pin_at(label, position) for label, position in points.items()]
    return list(points)


def pin_at(label: str, position: Sequence[float] | Array | None) -> Landmark:
    if position is None:
        return Landmark(label, "absent", pinned=True)
    if np.shape(position) != (3,) or not np.all(np.abs(position) < 1e9):
        raise LandmarkError(f"the position of {label!r} is not three finite numbers")
    x, y, z = map(float, position)
    return Landmark(label, "corrected", (x, y, z), pinned=True)


def in_plane_of(grid: Grid, point: Landmark) -> Landmark:
    """A point that was put just above or below a 2D image goes onto it."""
    if point.position_lps_mm is None or (plane := grid.plane) is None:
        return point
    x, y, z = onto_plane(plane, np.array(point.position_lps_mm)).tolist()
    return replace(point, position_lps_mm=(x, y, z))


def positions_of(landmarks: Sequence[Landmark]) -> Array:
    """(landmarks, 3) NaN where absent."""
    return np.reshape([point.position_lps_mm or (np.nan,) * 3 for point in landmarks], (-1, 3))


def least_sure(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=_LEAST_SURE_FIRST.index, default="absent")


def status_of(landmarks: Iterable[Landmark]) -> Status:
    """The status of whatever rests on these points."""
    return least_sure(point.status for point in landmarks)


def doubts_of(landmarks: Sequence[Landmark], kind: str = "points") -> tuple[str, ...]:
    """Messages for whatever rests on these points, if some are absent or doubtful."""
    return tuple(
        f"Some {kind} are {status} ({some_of(labels)}); check the result."
        for status in UNSURE
        if (labels := [point.label for point in landmarks if point.status == status])
    )
