"""Carrying atlases onto the part of a target that their labels will cover."""

from collections.abc import Mapping, Sequence

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import Grid, affine, untransform
from landmark_detector.core.scan import Scan
from landmark_detector.segmentation.atlases import Atlas
from landmark_detector.segmentation.deformation import Deformer, sample_displaced
from stratified_forest.arrays import Array

_BORDER = 0.3  # times the anatomy's scale
_MOST_VOXELS, _MOST_VOTES = 1_000_000, 30_000_000
_THICK = 2


class Workspace:
    """`starts` map the target's LPS to each atlas's."""

    def __init__(
        self, scan: Scan, starts: Mapping[Atlas, Array], values: Sequence[int], scale_mm: float
    ) -> None:
        self._values = np.array(values)
        most_voxels = min(_MOST_VOXELS, _MOST_VOTES // (len(values) + 1))
        grid = _working_grid(scan.grid, starts, scale_mm, most_voxels)
        voxels = scan.shrunk(float(grid.spacing_mm.min())).sample(grid)
        self.target = Scan(_windowed(voxels, voxels), grid.index_to_lps)
        self._deformer = Deformer(self.target, scale_mm)

    def carry(self, atlas: Atlas, start: Array) -> tuple[Array, Array]:
        """Its intensities and its tissues' numbers, on the target's grid."""
        grid, label_map = self.target.grid, atlas.case.read_label_map()
        scan = atlas.case.read_scan().shrunk(float(grid.spacing_mm.min()))
        nearby = scan.sample(Grid(grid.size, start @ grid.index_to_lps))
        scan = Scan(_windowed(scan.voxels, nearby), scan.grid.index_to_lps)
        shifts = self._deformer.shifts_mm(scan, label_map, start)
        # Blending thick slices would blur what patches are compared by.
        is_thick = (scan.grid.spacing_mm > _THICK * scan.grid.spacing_mm.min()).tolist()
        intensities = sample_displaced(scan, grid, start, shifts, is_thick)
        # A border of background, since labels do not go on beyond the atlas.
        padded = Scan(
            np.pad(label_map.voxels, 1), label_map.grid.index_to_lps @ affine(np.eye(3), -1)
        )
        values = sample_displaced(padded, grid, start, shifts, (True,) * 3)
        return intensities, (np.searchsorted(self._values, values) + 1) * (values != 0)


def _working_grid(grid: Grid, starts: Mapping[Atlas, Array], scale_mm: float, most: int) -> Grid:
    """A box of the scan's own voxels; coarser, if they are too many."""
    boxes = np.array([grid.to_index(untransform(s, a.corners_lps_mm)) for a, s in starts.items()])
    border = _BORDER * scale_mm / grid.spacing_mm
    low = np.clip(np.floor(np.median(boxes.min(axis=1), axis=0) - border), 0, grid.size)
    high = np.clip(np.ceil(np.median(boxes.max(axis=1), axis=0) + border) + 1, 0, grid.size)
    if np.any(high <= low):
        raise LandmarkError("the atlases' labels fall outside the scan")
    size, spacing_mm = high - low, grid.spacing_mm.min()
    while size.prod() > most:
        spacing_mm *= 1.05
        size = np.ceil((high - low) / np.maximum(spacing_mm / grid.spacing_mm, 1))
    steps = (high - low) / size
    to_lps = grid.index_to_lps @ affine(np.diag(steps), low + (steps - 1) / 2)
    return Grid(tuple(size.astype(int).tolist()), to_lps)


def _windowed(voxels: Array, nearby: Array) -> Array:
    """From 0 to 1 over the range of the values nearby."""
    known = nearby[~np.isnan(nearby)]
    low, high = np.percentile(known if known.size else voxels, (1, 99)).tolist()
    return np.clip(np.nan_to_num(voxels - low) / max(high - low, 1e-20), 0, 1)
