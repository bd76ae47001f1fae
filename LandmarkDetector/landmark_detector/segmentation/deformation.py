"""Free-form deformation by cubic B-splines, driven by local correlation.

SimpleITK's B-spline registration takes seconds for each atlas. On a regular grid the spline is
three small matrix products, and so is its gradient.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from landmark_detector.core.geometry import Grid
from landmark_detector.core.scan import Scan
from stratified_forest import warp
from stratified_forest.arrays import Array

_NOISE_VARIANCE = 0.02**2  # of intensities that run from 0 to 1
_MOMENTUM, _RATE, _GAIN = 0.7, 0.4, 4
_NEAR_LABELS = 0.6  # times the anatomy's scale
_FAR_WEIGHT = 0.05


@dataclass(frozen=True)
class _Step:
    """One level of the pyramid. Lengths are in times the anatomy's scale."""

    voxel: float
    knots: float
    window: float
    iterations: int
    stiffness: float = 0.05


_STEPS = (
    _Step(0.16, 0.9, 1.17, 30),
    _Step(0.08, 0.45, 0.72, 30),
    _Step(0.04, 0.22, 0.46, 15),
    _Step(0.04, 0.12, 0.4, 20, stiffness=0.1),
)


def box_mean(values: Array, sides: Array) -> Array:
    """`sides` are voxels along i, j and k."""
    return scipy.ndimage.uniform_filter(values, sides[::-1].tolist(), mode="nearest")


def odd_sides(length_mm: float, grid: Grid) -> Array:
    return 2 * (length_mm / grid.spacing_mm // 2).astype(int) + 1


def sample_displaced(
    scan: Scan, grid: Grid, to_scan: Array, shifts_mm: Array, nearest: Sequence[bool] = (False,) * 3
) -> Array:
    """`shifts_mm` are along the grid's axes, and `to_scan` then maps LPS to the scan's LPS."""
    to_index = np.linalg.solve(scan.grid.index_to_lps, to_scan @ grid.index_to_lps)
    steps = shifts_mm / grid.spacing_mm.astype(np.float32)[:, None, None, None]
    return warp(scan.voxels, to_index, steps, nearest)


class Spline:
    """Shifts in millimetres, from knots that span a box."""

    def __init__(self, box: Grid, spacing_mm: float) -> None:
        self._box, self._gaps = box, np.maximum(spacing_mm / box.spacing_mm, 1)
        counts = np.ceil(box.size / self._gaps).astype(int) + 3
        self.knots = np.zeros((3, *counts[::-1]), np.float32)

    def bases(self, grid: Grid) -> list[Array]:
        """(voxels, knots) for each axis of a grid that lies along the box."""
        to_box, bases = grid.index_map_to(self._box), []
        for axis, count in enumerate(self.knots.shape[:0:-1]):
            places = to_box[axis, axis] * np.arange(grid.size[axis]) + to_box[axis, 3]
            gaps = np.abs(places[:, None] / self._gaps[axis] + 1 - np.arange(count))
            cubic = (np.maximum(2 - gaps, 0) ** 3 - 4 * np.maximum(1 - gaps, 0) ** 3) / 6
            bases.append(cubic.astype(np.float32))
        return bases

    def on(self, grid: Grid) -> Array:
        return _through(self.bases(grid), self.knots)


def _through(bases: Sequence[Array], values: Array) -> Array:
    """Apply one matrix along each axis of [component, k, j, i]."""
    along_i, along_j, along_k = bases
    layers = along_k @ values.reshape(*values.shape[:2], -1)
    return along_j @ layers.reshape(len(values), -1, *values.shape[2:]) @ along_i.T


class _Level:
    """The target at one step, with what every atlas needs of it."""

    def __init__(self, target: Scan, step: _Step, scale_mm: float) -> None:
        self.step, self.voxel_mm = step, step.voxel * scale_mm
        self.knots_mm, self._near_mm = step.knots * scale_mm, _NEAR_LABELS * scale_mm
        shrunk = target.shrunk(self.voxel_mm)
        self.grid, self.values = shrunk.grid, shrunk.voxels
        self.sides = odd_sides(step.window * scale_mm, self.grid)
        self.mean = box_mean(self.values, self.sides)
        self.variance = box_mean(self.values**2, self.sides) - self.mean**2 + _NOISE_VARIANCE

    def weights(self, label_map: Scan, to_atlas: Array) -> Array:
        """Full near the atlas's labels. Farther out, people differ too much to be matched."""
        values = label_map.sample(Grid(self.grid.size, to_atlas @ self.grid.index_to_lps))
        marked = scipy.ndimage.maximum_filter(values > 0, 3).astype(np.float32)
        return np.clip(3 * box_mean(marked, odd_sides(self._near_mm, self.grid)), _FAR_WEIGHT, 1)

    def pull(self, warped: Array, weights: Array) -> Array:
        """[axis, k, j, i] The gradient of the local correlation, per millimetre of shift."""
        mean = box_mean(warped, self.sides)
        variance = box_mean(warped**2, self.sides) - mean**2 + _NOISE_VARIANCE
        covariance = box_mean(warped * self.values, self.sides) - mean * self.mean
        wanted = self.values - self.mean - np.maximum(covariance / variance, 0) * (warped - mean)
        wanted *= weights / np.sqrt(variance * self.variance)
        pulls = np.zeros((3, *warped.shape), np.float32)
        for axis, spacing_mm in enumerate(self.grid.spacing_mm.tolist()):
            if warped.shape[2 - axis] > 1:
                pulls[axis] = np.gradient(warped, spacing_mm, axis=2 - axis) * wanted
        return pulls


class Deformer:
    """Registers atlases to one target, whose intensities run from about 0 to 1."""

    def __init__(self, target: Scan, scale_mm: float) -> None:
        self._grid = target.grid
        self._levels = [_Level(target, step, scale_mm) for step in _STEPS]

    def shifts_mm(self, atlas: Scan, label_map: Scan, to_atlas: Array) -> Array:
        """[axis, k, j, i] For `sample_displaced` on the target's grid."""
        splines: list[Spline] = []

        def total(grid: Grid) -> Array:
            return sum((s.on(grid) for s in splines), np.zeros((3, *grid.size[::-1]), np.float32))

        for level in self._levels:
            spline, before = Spline(self._grid, level.knots_mm), total(level.grid)
            shrunk, weights = atlas.shrunk(level.voxel_mm), level.weights(label_map, to_atlas)
            bases, velocity = spline.bases(level.grid), np.zeros_like(spline.knots)
            averaging = [(basis / np.maximum(basis.sum(axis=0), 1)).T for basis in bases]
            for _ in range(level.step.iterations):
                shifts = before + _through(bases, spline.knots)
                warped = sample_displaced(shrunk, level.grid, to_atlas, shifts)
                move = _GAIN * level.voxel_mm**2 * _through(averaging, level.pull(warped, weights))
                smooth = scipy.ndimage.uniform_filter(spline.knots, (1, 3, 3, 3), mode="nearest")
                move += level.step.stiffness * (smooth - spline.knots)
                move = np.clip(move, -level.voxel_mm, level.voxel_mm)
                velocity = _MOMENTUM * velocity + _RATE * move
                spline.knots += velocity
            splines.append(spline)
        return total(self._grid)
