"""Registrations as ITK transforms, and their files."""

from os import PathLike
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import Grid, affine, transform, untransform
from landmark_detector.core.landmark import Status
from landmark_detector.core.scan import Scan, to_image
from landmark_detector.io.atomic import staged_files
from landmark_detector.io.image_writing import WRITTEN_SUFFIXES, write_image
from landmark_detector.io.scans import suffix_among
from landmark_detector.io.statuses import stamped, status_line
from landmark_detector.io.transform_writing import write_transform
from landmark_detector.registration.points import Registration
from stratified_forest.arrays import Array

_TRANSFORM_FILES = (".h5", ".tfm", ".txt")
_STATUS_SUFFIX = ".status.txt"
_FIELD_VOXELS, _FIELD_PIXELS = 600_000, 100_000
_LAYER_MM = 2.0
_FIELD_BORDER = 0.05


def itk_affine(matrix: Array) -> sitk.Transform:
    return sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())


def with_status(mapping: sitk.Transform, status: Status) -> sitk.Transform:
    """ITK's transforms have no metadata, so the status is an attribute of the Python object."""
    vars(mapping)["status"] = status
    return mapping


def _status_of(mapping: sitk.Transform) -> Status | None:
    return getattr(mapping, "status", None)


def to_itk(registration: Registration, within: Grid | None = None) -> sitk.Transform:
    """A thin plate becomes a displacement field over the fixed scan, or else around its points."""
    if registration.kind != "thin-plate":
        return with_status(itk_affine(registration.matrix), registration.status)
    grid = field_grid(registration, within)
    places = transform(grid.index_to_lps, np.moveaxis(np.indices(grid.size[::-1])[::-1], 0, -1))
    field = to_image(registration.map_points(places) - places, grid)
    return with_status(sitk.DisplacementFieldTransform(field), registration.status)


def field_grid(registration: Registration, within: Grid | None) -> Grid:
    knots = registration.knots[0]
    doubled = knots.mean(axis=0) + 2 * (knots - knots.mean(axis=0))
    corners = doubled if within is None else np.vstack([knots, within.corners_lps_mm])
    if registration.planes:
        return _flat_field_grid(registration.planes[0], corners)
    border = _FIELD_BORDER * np.ptp(corners, axis=0).max()
    extent = np.ptp(corners, axis=0) + 2 * border
    spacing_mm = np.cbrt(extent.prod() / _FIELD_VOXELS)
    size = np.ceil(extent / spacing_mm).astype(int) + 1
    return Grid(tuple(size.tolist()), affine(spacing_mm * np.eye(3), corners.min(axis=0) - border))


def _flat_field_grid(plane: Array, corners_lps_mm: Array) -> Grid:
    """A layer in the plane and one on either side, since ITK and Slicer interpolate in 3D."""
    corners = untransform(plane, corners_lps_mm)[:, :2]
    border = _FIELD_BORDER * np.ptp(corners, axis=0).max()
    extent = np.ptp(corners, axis=0) + 2 * border
    pixel_mm = np.sqrt(extent.prod() / _FIELD_PIXELS)
    steps, start = np.diag([pixel_mm, pixel_mm, _LAYER_MM]), corners.min(axis=0) - border
    size = np.ceil(extent / pixel_mm).astype(int) + 1
    return Grid((*size.tolist(), 3), plane @ affine(steps, np.array([*start, -_LAYER_MM])))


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
    with staged_files(path.parent) as stage:
        write_transform_files(mapping, stage / path.name, grid)
    if not _status_of(mapping):  # An earlier transform's status must not stay.
        for name in transform_files(path)[1:]:
            path.with_name(name).unlink(missing_ok=True)


def transform_files(path: Path) -> list[str]:
    """ITK writes nothing of ours into HDF5, so there the status has a file of its own."""
    return [path.name, path.name + _STATUS_SUFFIX] if path.suffix == ".h5" else [path.name]


def write_transform_files(mapping: sitk.Transform, path: Path, grid: Grid | None = None) -> None:
    """As `save_transform`, into a stage."""
    status = _status_of(mapping)
    if not suffix_among(path, WRITTEN_SUFFIXES):
        write_transform(mapping, path)
        if status:
            with path.with_name(transform_files(path)[-1]).open("a", newline="\n") as file:
                file.write("# " * (path.suffix != ".h5") + f"{status_line(status)}\n")
        return
    if isinstance(mapping, sitk.DisplacementFieldTransform):
        field = mapping.GetDisplacementField()
    elif grid is None:
        raise LandmarkError(f"{path.name}: a displacement field needs a grid")
    else:
        sampler = sitk.TransformToDisplacementFieldFilter()
        sampler.SetReferenceImage(to_image(np.zeros(grid.size[::-1], np.uint8), grid))
        field = sampler.Execute(mapping)
    write_image(stamped(sitk.Image(field), status), path)


def resample_onto(fixed: Scan, moving: Scan, mapping: sitk.Transform) -> sitk.Image:
    """The moving scan on the fixed one's grid."""
    grid = fixed.stored_grid
    image = sitk.Resample(
        to_image(moving.voxels, moving.grid),
        to_image(np.zeros(grid.size[::-1], np.uint8), grid),
        mapping,
        sitk.sitkLinear,
        float(moving.voxels.min()),
    )
    return stamped(image, _status_of(mapping))
