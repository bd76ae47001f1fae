"""The two sides of a registration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import Grid, unit_axes
from landmark_detector.core.landmark import Landmark, positions_of
from landmark_detector.core.scan import Scan
from landmark_detector.registration.points import Kind, Registration, register_points


@dataclass(frozen=True, eq=False)
class Side:
    landmarks: tuple[Landmark, ...]
    scan: Scan | None = None
    messages: tuple[str, ...] = ()

    @property
    def image(self) -> Scan:
        if self.scan is None:
            raise LandmarkError("refining and resampling need both scans, not only their points")
        return self.scan


def require_inside(landmarks: Sequence[Landmark], grid: Grid) -> None:
    """A few may lie outside; if most do, they are not this scan's."""
    positions = positions_of([point for point in landmarks if point.position_lps_mm])
    if 2 * np.sum(grid.holds(positions)) < len(positions):
        raise LandmarkError("most points lie outside the scan; they may belong to another")


def register_sides(fixed: Side, moving: Side, kind: Kind) -> Registration:
    axes = unit_axes(fixed.scan.grid.index_to_lps) if fixed.scan else None
    found = register_points(fixed.landmarks, moving.landmarks, kind, axes=axes)
    return replace(found, messages=fixed.messages + moving.messages + found.messages)
