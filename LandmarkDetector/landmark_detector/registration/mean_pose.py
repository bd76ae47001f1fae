"""A scan turned to its anatomy's own axes."""

import numpy as np
import SimpleITK as sitk

from landmark_detector.core.geometry import Grid, affine, untransform
from landmark_detector.core.landmark import status_of
from landmark_detector.core.scan import to_image
from landmark_detector.core.surface import Surface
from landmark_detector.detection.result import Result
from landmark_detector.io.statuses import stamped
from landmark_detector.registration.transforms import itk_affine, with_status
from stratified_forest.arrays import Array


def mean_pose_to_lps(result: Result) -> Array:
    """(4, 4) The result's pose without its size. It mirrors only if the scan's header does."""
    return affine(result.rotation, result.pose[:3, 3])


def mean_pose_transform(result: Result) -> sitk.Transform:
    return with_status(itk_affine(mean_pose_to_lps(result)), status_of(result.landmarks))


def in_mean_pose(result: Result) -> sitk.Image:
    """The whole scan, turned and moved to lie as the model's mean shape does, about the origin."""
    scan, to_lps = result.scan, mean_pose_to_lps(result)
    steps = np.linalg.solve(scan.grid.index_to_lps[:3, :3], to_lps[:3, :3])
    spacing_mm = 1 / np.linalg.norm(steps, axis=0)
    corners = untransform(to_lps, scan.grid.corners_lps_mm)
    size = np.maximum(np.round(np.ptp(corners, axis=0) / spacing_mm), 2).astype(int)
    size[2] = 1 if scan.is_flat else size[2]
    start = corners.mean(axis=0) - spacing_mm * (size - 1) / 2
    grid = Grid(tuple(size.tolist()), affine(np.diag(spacing_mm), start))
    values = scan.sample_filled(Grid(grid.size, to_lps @ grid.index_to_lps))
    return stamped(to_image(values, grid), status_of(result.landmarks))


def surface_in_mean_pose(surface: Surface, result: Result) -> Surface:
    vertices = untransform(mean_pose_to_lps(result), surface.vertices_lps_mm)
    return Surface(vertices, surface.triangles)
