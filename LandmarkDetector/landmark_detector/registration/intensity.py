"""Refining a registration by mutual information, with SimpleITK."""

from typing import Literal, get_args

import numpy as np
import SimpleITK as sitk

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import (
    Grid,
    affine,
    nearest_rotation,
    spread_of,
    transform,
    unit_axes,
    untransform,
)
from landmark_detector.core.progress import thread_count
from landmark_detector.core.scan import Scan, to_image
from landmark_detector.core.surface import SurfaceScan
from landmark_detector.registration.points import Registration
from landmark_detector.registration.transforms import itk_affine, to_itk, with_status
from stratified_forest.arrays import Array

Refinement = Literal["affine", "b-spline"]
REFINEMENTS: tuple[Refinement, ...] = get_args(Refinement)
_BORDER, _MOST_MOVE = 0.6, 0.18  # of the landmarks' RMS distance from their centre
_VOXELS, _PIXELS = 60_000, 30_000
_FEWEST_VOXELS = 4  # along an axis, for ITK's filters
_CELLS = 5


def refine(
    registration: Registration,
    fixed: Scan,
    moving: Scan,
    until: Refinement = "b-spline",
    *,
    threads: int | None = None,
) -> sitk.Transform:
    """Affine and then, if wished, B-spline. Only the region around the landmarks is compared."""
    if until not in REFINEMENTS:
        raise LandmarkError(f"the refinements are {' and '.join(REFINEMENTS)}, not {until!r}")
    if isinstance(fixed, SurfaceScan) or isinstance(moving, SurfaceScan):
        raise LandmarkError("a mesh has no intensities to refine by; register by its points alone")
    if fixed.is_flat != moving.is_flat or fixed.is_flat > bool(registration.planes):
        raise LandmarkError("2D images are refined only against each other, from a fit in 2D")
    region = _region(fixed, registration.knots[0])
    shrunk = moving.shrunk(min(np.compress(np.array(fixed.grid.size) > 1, region.GetSpacing())))
    images = region, _as_volume(shrunk)
    steps = [to_itk(registration, fixed.grid)]
    correction = sitk.AffineTransform(3)
    correction.SetCenter(registration.knots[0].mean(axis=0).tolist())
    method = _method(threads)
    method.SetOptimizerAsRegularStepGradientDescent(1.0, 1e-3, 100, 0.6, 1e-8)
    method.SetOptimizerScalesFromPhysicalShift()
    _run(method, images, steps[0], correction)
    matrix = _reined_in(matrix_of(correction), registration.knots[0])
    if registration.kind == "thin-plate":
        steps.append(itk_affine(matrix))
    else:
        steps = [itk_affine(registration.matrix @ matrix)]
    if until == "b-spline":
        extent = np.multiply(region.GetSize(), region.GetSpacing())
        cells = np.maximum(np.round(_CELLS * extent / extent.max()), 1).astype(int)
        spline, method = sitk.BSplineTransformInitializer(region, cells.tolist()), _method(threads)
        most_mm = 0.4 * extent.max() / _CELLS  # which cannot fold
        method.SetOptimizerAsLBFGSB(1e-7, 20, 5, 30, lowerBound=-most_mm, upperBound=most_mm)
        _run(method, images, sitk.CompositeTransform(steps), spline)
        steps.append(spline)
    return with_status(
        sitk.CompositeTransform(steps) if steps[1:] else steps[0], registration.status
    )


def matrix_of(linear: sitk.AffineTransform) -> Array:
    return affine(
        np.reshape(linear.GetMatrix(), (3, 3)), np.array(linear.TransformPoint((0, 0, 0)))
    )


def _reined_in(matrix: Array, points: Array) -> Array:
    """Between two people, the best match of intensities can lie far from that of the anatomy."""
    moved = np.sqrt(np.sum((transform(matrix, points) - points) ** 2, axis=1).mean())
    most = _MOST_MOVE * spread_of(points)
    return np.eye(4) + (matrix - np.eye(4)) * most / max(moved, most)


def _region(scan: Scan, points: Array) -> sitk.Image:
    axes = unit_axes(scan.grid.index_to_lps)
    sign = np.sign(np.linalg.det(axes))
    frame = affine(sign * nearest_rotation(sign * axes))
    border = _BORDER * spread_of(points)
    around, corners = untransform(frame, points), untransform(frame, scan.grid.corners_lps_mm)
    low = np.maximum(around.min(axis=0) - border, corners.min(axis=0))
    extent = np.minimum(around.max(axis=0) + border, corners.max(axis=0)) - low
    if extent.min() <= 0:
        raise LandmarkError("the fixed points lie outside the fixed scan")
    extends = np.array(scan.grid.size) > 1
    voxel_mm = (
        np.sqrt(extent.prod() / _PIXELS) if scan.is_flat else np.cbrt(extent.prod() / _VOXELS)
    )
    wanted = np.maximum(voxel_mm, scan.grid.spacing_mm)
    size = np.maximum(np.round(extent / wanted), _FEWEST_VOXELS).astype(int)
    size[~extends] = 1
    spacing = extent / size
    grid = Grid(tuple(size.tolist()), frame @ affine(np.diag(spacing), low + spacing / 2))
    values = scan.shrunk(float(spacing[extends].min())).sample(grid)
    return to_image(np.nan_to_num(values, nan=float(scan.voxels.min())), grid)


def _as_volume(scan: Scan) -> sitk.Image:
    """A 2D image is repeated on both sides, so that nothing draws a fit out of its plane."""
    if not scan.is_flat:
        return to_image(scan.voxels, scan.grid)
    voxels = np.repeat(scan.voxels, 2 * _FEWEST_VOXELS + 1, axis=2 - scan.slice_axis)
    back = affine(np.eye(3), -_FEWEST_VOXELS * np.eye(3)[scan.slice_axis])
    return to_image(voxels, Grid(voxels.shape[::-1], scan.grid.index_to_lps @ back))


def _method(threads: int | None) -> sitk.ImageRegistrationMethod:
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetMetricUseMovingImageGradientFilter(False)
    method.SetNumberOfThreads(thread_count(threads))
    return method


def _run(
    method: sitk.ImageRegistrationMethod,
    images: tuple[sitk.Image, sitk.Image],
    after: sitk.Transform,
    fitted: sitk.Transform,
) -> None:
    method.SetMovingInitialTransform(after)
    method.SetInitialTransform(fitted, inPlace=True)
    try:
        method.Execute(*images)
    except RuntimeError as error:
        raise LandmarkError(
            "the scans cannot be refined: they hardly overlap, or are blank"
        ) from error
