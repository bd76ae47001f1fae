"""Registrations as ITK transforms, and their files."""

from os import PathLike
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import Grid, affine, transform
from landmark_detector.core.scan import Scan, to_image
from landmark_detector.io.atomic import staged_files
from landmark_detector.io.scans import WRITTEN_SUFFIXES, itk_path, save_image, suffix_among
from landmark_detector.registration.points import Registration
from stratified_forest.arrays import Array

_TRANSFORM_FILES = (".h5", ".tfm", ".txt")
_FIELD_VOXELS = 600_000
_FIELD_BORDER = 0.05


def itk_affine(matrix: Array) -> sitk.Transform:
    return sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())


def to_itk(registration: Registration, within: Grid | None = None) -> sitk.Transform:
    """A thin plate becomes a displacement field over the fixed scan, or else around its points."""
    if registration.kind != "thin-plate":
        return itk_affine(registration.matrix)
    grid = field_grid(registration, within)
    places = transform(grid.index_to_lps, np.moveaxis(np.indices(grid.size[::-1])[::-1], 0, -1))
    return sitk.DisplacementFieldTransform(to_image(registration.map_points(places) - places, grid))


def field_grid(registration: Registration, within: Grid | None) -> Grid:
    knots = registration.knots[0]
    doubled = knots.mean(axis=0) + 2 * (knots - knots.mean(axis=0))
    corners = doubled if within is None else np.vstack([knots, within.corners_lps_mm])
    border = _FIELD_BORDER * np.ptp(corners, axis=0).max()
    extent = np.ptp(corners, axis=0) + 2 * border
    spacing_mm = np.cbrt(extent.prod() / _FIELD_VOXELS)
    size = np.ceil(extent / spacing_mm).astype(int) + 1
    return Grid(tuple(size.tolist()), affine(spacing_mm * np.eye(3), corners.min(axis=0) - border))


def check_transform_name(path: Path) -> None:
    if not path.name.endswith((*_TRANSFORM_FILES, *WRITTEN_SUFFIXES)):
        raise LandmarkError(
            f"{path.name}: the name must end in {', '.join(_TRANSFORM_FILES)} or, for a "
            f"displacement field, in {', '.join(WRITTEN_SUFFIXES)}"
        )


def save_transform(
    mapping: sitk.Transform, path: str | PathLike[str], grid: Grid | None = None
) -> None:
    """Under an image's name it becomes a displacement field, on `grid` unless it is one already."""
    path = Path(path)
    check_transform_name(path)
    if not suffix_among(path, WRITTEN_SUFFIXES):
        with staged_files(path.parent) as stage:
            try:
                sitk.WriteTransform(mapping, itk_path(stage / path.name))
            except RuntimeError as error:
                raise LandmarkError(f"{path} could not be written") from error
        return
    if isinstance(mapping, sitk.DisplacementFieldTransform):
        field = mapping.GetDisplacementField()
    elif grid is None:
        raise LandmarkError(f"{path.name}: a displacement field needs a grid")
    else:
        sampler = sitk.TransformToDisplacementFieldFilter()
        sampler.SetReferenceImage(to_image(np.zeros(grid.size[::-1], np.uint8), grid))
        field = sampler.Execute(mapping)
    save_image(field, path)


def resample_onto(fixed: Scan, moving: Scan, mapping: sitk.Transform) -> sitk.Image:
    """The moving scan on the fixed one's grid."""
    grid = fixed.stored_grid
    return sitk.Resample(
        to_image(moving.voxels, moving.grid),
        to_image(np.zeros(grid.size[::-1], np.uint8), grid),
        mapping,
        sitk.sitkLinear,
        float(moving.voxels.min()),
    )
