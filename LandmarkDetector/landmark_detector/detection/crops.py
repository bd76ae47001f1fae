"""What a network reads: slices of a box about the anatomy, placed and turned with it."""

from dataclasses import dataclass

import numpy as np

from landmark_detector.core.errors import TooLargeError
from landmark_detector.core.geometry import Grid, affine, untransform
from landmark_detector.detection.candidate import Context
from landmark_detector.detection.features import check_spacing
from landmark_detector.io.records import stored
from stratified_forest.arrays import Array, check_array, require

CELL = 2
"""A network works on cells of so many pixels a side, which costs a quarter as much as on pixels."""
GREY_LEVELS = 170
"""Across the intensity model's window. A byte has room for half as much again."""
_THINNEST = 0.7  # of the usual slice; of thinner ones only every so many are read
_MOST_VOXELS = 8_000_000


@dataclass(frozen=True, eq=False)
class Crop:
    grid: Grid
    greys: Array
    """[k, j, i] Bytes, with the neighbours of the grid's end slices; 0 off the scan."""

    @property
    def cells(self) -> Array:
        """[slice, channel, j, i] A network's input."""
        count, height, width = self.greys.shape
        parts = self.greys.reshape(count, height // CELL, CELL, width // CELL, CELL)
        parts = parts.transpose(0, 2, 4, 1, 3) / np.float32(GREY_LEVELS)
        slices = self.grid.size[2]
        beside = np.stack([parts[n : n + slices] for n in range(count - slices + 1)], axis=1)
        return beside.reshape(len(beside), -1, *parts.shape[-2:])


@stored("crop layout")
@dataclass(frozen=True, eq=False)
class CropLayout:
    """The same in training and detection. Lengths are along the anatomy's axes."""

    pixel_mm: float
    slice_mm: float
    """Between the slices. A stack is read on its own, which are usually this far apart."""
    start_mm: tuple[float, float]
    """The first pixel."""
    size: tuple[int, int]
    overhang_mm: tuple[float, float]
    """How far the slices go on below the lowest point, and above the highest."""
    neighbours: int
    """How many slices a network sees on either side of the one that it answers for."""

    def __post_init__(self) -> None:
        check_spacing(self.pixel_mm)
        check_spacing(self.slice_mm)
        check_array("crop start", np.array(self.start_mm), (2,), (-1e5, 1e5))
        check_array("crop size", np.array(self.size), (2,), (CELL, 2048))
        check_array("crop overhang", np.array(self.overhang_mm), (2,), (0, 1e5))
        require(0 <= self.neighbours <= 8, "the number of neighbours is out of range")
        require(not np.any(np.array(self.size) % CELL), "a crop is not of whole cells")

    @property
    def channels(self) -> int:
        return (2 * self.neighbours + 1) * CELL**2

    def crop(self, context: Context, pose: Array, points_lps_mm: Array) -> Crop:
        """Points that are NaN play no part."""
        scan, anatomy = context.scan, context.anatomy
        heights = untransform(pose, points_lps_mm)[:, 2]
        low, high = (
            np.nanmin(heights) - self.overhang_mm[0],
            np.nanmax(heights) + self.overhang_mm[1],
        )
        step_mm, anchor = self.slice_mm, anatomy.pose_model.grid_anchor_mm(scan, pose)[2]
        if anatomy.pose_model.has_slices:
            own_mm = abs(float(pose[:3, 2] @ scan.grid.index_to_lps[:3, scan.slice_axis]))
            step_mm = own_mm * max(int(_THINNEST * self.slice_mm / own_mm), 1)
        in_scan = untransform(pose, scan.grid.corners_lps_mm)[:, 2]
        bounds = np.clip(
            [low, high], in_scan.min() + 0.01 * step_mm, in_scan.max() - 0.01 * step_mm
        )
        first, last = np.round((bounds - anchor) / step_mm).astype(int).tolist()
        if (last - first) * np.prod(self.size) > _MOST_VOXELS:
            raise TooLargeError(
                "the points lie too far apart for it, so the spacing may not be in mm"
            )

        def grid_from(first: int, last: int) -> Grid:
            start = np.array([*self.start_mm, anchor + first * step_mm])
            steps = np.diag([self.pixel_mm, self.pixel_mm, step_mm])
            return Grid((*self.size, last - first + 1), pose @ affine(steps, start))

        wider = grid_from(first - self.neighbours, last + self.neighbours)
        source = scan.shrunk(float(wider.spacing_mm[0]), context.threads)
        values = source.sample(wider, threads=context.threads)
        darkest, brightest = anatomy.intensity.window(values[self.neighbours :][: last - first + 1])
        values -= darkest
        values *= GREY_LEVELS / (brightest - darkest)
        return Crop(grid_from(first, last), np.fmin(np.fmax(values + 0.5, 0), 255).astype(np.uint8))
