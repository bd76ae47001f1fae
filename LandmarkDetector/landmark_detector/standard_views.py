"""A scan turned to its anatomy's own axes."""

from collections.abc import Iterable

import numpy as np
import SimpleITK as sitk

from landmark_detector.geometry import Grid, affine, untransform
from landmark_detector.heart.planes import Heart
from landmark_detector.landmark import Landmark
from landmark_detector.result import Result
from landmark_detector.scan import Scan, check_shape, to_image
from stratified_forest.arrays import Array

_FIELD, _DEPTH = 3.0, 1.6  # of the heart's length


def mean_pose_to_lps(result: Result) -> Array:
    """(4, 4) The result's pose without its size. It mirrors only if the scan's header does."""
    return affine(result.rotation, result.pose[:3, 3])


def in_mean_pose(result: Result) -> sitk.Image:
    """The whole scan, turned and moved to lie as the model's mean shape does, about the origin."""
    scan, to_lps = result.scan, mean_pose_to_lps(result)
    steps = np.linalg.solve(scan.grid.index_to_lps[:3, :3], to_lps[:3, :3])
    spacing_mm = 1 / np.linalg.norm(steps, axis=0)
    corners = untransform(to_lps, scan.grid.corners_lps_mm)
    size = np.maximum(np.round(np.ptp(corners, axis=0) / spacing_mm), 2).astype(int)
    start = corners.mean(axis=0) - spacing_mm * (size - 1) / 2
    grid = Grid(tuple(size.tolist()), affine(np.diag(spacing_mm), start))
    return to_image(_sampled(scan, Grid(grid.size, to_lps @ grid.index_to_lps)), grid)


def heart_views(scan: Scan, landmarks: Iterable[Landmark]) -> dict[str, sitk.Image]:
    """For each standard plane, a volume in the scan's space whose middle slice is that plane."""
    heart = Heart.of(landmarks)
    spacing_mm = np.array([1, 1, 2]) * scan.grid.spacing_mm.min()
    length_mm = np.linalg.norm(heart.base - heart.apex)
    half = np.ceil(length_mm * np.array([_FIELD, _FIELD, _DEPTH]) / spacing_mm / 2).astype(int)
    to_plane = affine(np.diag(spacing_mm), -half * spacing_mm)
    grids = {
        name: Grid(tuple((2 * half + 1).tolist()), plane @ to_plane)
        for name, plane in heart.planes().items()
    }
    return {name: to_image(_sampled(scan, grid), grid) for name, grid in grids.items()}


def _sampled(scan: Scan, grid: Grid) -> Array:
    check_shape(grid.size)
    return np.nan_to_num(scan.sample(grid), copy=False, nan=float(scan.voxels.min()))
