"""Training scans in memory, checked, with their true points."""

from dataclasses import dataclass

import numpy as np

from landmark_detector.core.geometry import Grid
from landmark_detector.core.scan import Scan
from landmark_detector.core.surface import SurfaceScan
from landmark_detector.detection.intensity import IntensityModel
from landmark_detector.io.dataset import Case
from stratified_forest.arrays import Array


@dataclass(frozen=True, eq=False)
class Example:
    scan: Scan
    points_lps_mm: Array
    """(landmarks, 3) NaN for a missing landmark."""
    tissues: Array | None
    """The label map on the scan's grid, if there is one."""
    subject: int
    family: int
    """The subject that it was made from, with which it is left out of training."""
    hidden: Array | None = None
    """(landmarks,) Points that augmentation has blanked or cut off."""

    @property
    def shown(self) -> Array:
        """(landmarks,) The points that are placed and in view."""
        placed = ~np.isnan(self.points_lps_mm[:, 0])
        return placed if self.hidden is None else placed & ~self.hidden

    def tissues_on(self, grid: Grid) -> Array:
        """Its label map on another grid; NaN outside the scan."""
        assert self.tissues is not None
        return Scan(self.tissues, self.scan.grid.index_to_lps).sample(grid, nearest=True)


@dataclass(frozen=True, eq=False)
class Survey:
    """What is learnt of a case before it is known how finely to keep its scan."""

    grid: Grid
    slice_axis: int
    voxel_sides_mm: Array
    near_landmarks: Array
    """A sample of the intensities around the landmarks."""
    is_ct: bool
    radius_mm: float | None = None
    """Of a mesh."""


def survey_case(case: Case) -> Survey:
    scan = case.read_scan()
    near = np.zeros(0, np.float32)
    if isinstance(scan, SurfaceScan):
        return Survey(
            scan.grid, scan.slice_axis, scan.voxel_sides_mm, near, False, scan.surface.radius_mm
        )
    if case.points_lps_mm:
        points = np.array(list(case.points_lps_mm.values()))
        border = 4 * scan.voxel_sides_mm[1]
        low, high = points.min(axis=0) - border, points.max(axis=0) + border
        box = np.diag(np.append((high - low) / 15, 1.0))
        box[:3, 3] = low
        near = scan.sample(Grid((16, 16, 16), box)).ravel()
        near = scan.voxels.ravel()[::7] if scan.is_flat else near
    return Survey(
        scan.grid, scan.slice_axis, scan.voxel_sides_mm, near[~np.isnan(near)], scan.is_ct
    )


def load_example(
    case: Case, labels: tuple[str, ...], subject: int, intensity: IntensityModel, spacing_mm: float
) -> Example:
    """Keep the scan no finer than training will look at it."""
    whole = case.read_unchecked()
    scan, tissues = intensity.seen(whole).shrunk(spacing_mm), None
    if case.label_map_path is not None:
        values = case.read_label_map().sample(scan.grid, nearest=True)
        tissues = np.nan_to_num(values).astype(np.uint16)
    return Example(scan, case.points_in_order(labels), tissues, subject, subject)
