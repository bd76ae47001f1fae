"""The two sides of a registration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import Grid, lie_at_zero_height, unit_axes
from landmark_detector.core.landmark import Landmark, positions_of
from landmark_detector.core.scan import Scan
from landmark_detector.registration.points import Kind, Planes, Registration, register_points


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


def planes_of(fixed: Grid, moving: Grid) -> Planes | None:
    """None for two 3D scans."""
    if fixed.plane is None and moving.plane is None:
        return None
    if fixed.plane is None or moving.plane is None:
        raise LandmarkError("a 2D image and a 3D scan cannot be registered with each other")
    return fixed.plane, moving.plane


def _grid_of(side: Side) -> Grid:
    """Points without a scan are of a 2D image if their S is 0."""
    if side.scan:
        return side.scan.grid
    placed = positions_of([point for point in side.landmarks if point.position_lps_mm])
    return Grid((2, 2, 1 if lie_at_zero_height(placed) else 2), np.eye(4))


def register_sides(fixed: Side, moving: Side, kind: Kind) -> Registration:
    axes = unit_axes(fixed.scan.grid.index_to_lps) if fixed.scan else None
    has_image = any(side.scan and side.scan.is_flat for side in (fixed, moving))
    planes = planes_of(_grid_of(fixed), _grid_of(moving)) if has_image else None
    found = register_points(fixed.landmarks, moving.landmarks, kind, axes=axes, planes=planes)
    return replace(found, messages=fixed.messages + moving.messages + found.messages)
