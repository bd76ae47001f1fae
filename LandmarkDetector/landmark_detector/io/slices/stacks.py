"""A folder of slices, or a multi-page TIFF, as a scan that is reduced while it is read."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from landmark_detector.core.errors import NoSpacingError, some_of
from landmark_detector.core.geometry import Grid, affine
from landmark_detector.core.scan import Scan
from landmark_detector.io.folders import is_dicom, listing, walk
from landmark_detector.io.slices.numbering import (
    FEWEST_SLICES,
    checked_slices,
    is_picture,
    series_in,
)
from landmark_detector.io.slices.pictures import (
    Slices,
    slices_of_files,
    slices_of_tiff,
)
from landmark_detector.io.slices.tiff_pages import has_several_pages
from landmark_detector.io.spacing import HOW_TO_GIVE, Spacing, voxel_size_mm
from stratified_forest import shrink
from stratified_forest.arrays import Array

MOST_KEPT_VOXELS = 64_000_000
_LOGGED_SIZE = re.compile(rb"(?m)^Pixel Size \(um\)= *(\d+\.?\d*)")  # as Bruker's NRecon writes it


def is_stack(path: Path, fewest: int = FEWEST_SLICES) -> bool:
    """Pictures beside DICOM files are only their previews."""
    if not path.is_dir():
        return has_several_pages(path)
    try:
        others = (file for _, files in walk(path) for file in files if not is_picture(file))
        return bool(series_in(path, fewest)) and not any(map(is_dicom, others))
    except OSError:
        return False


def read_stack(path: Path, spacing_mm: Spacing | None) -> Scan:
    """The first slice's first pixel lies at the origin, with columns along L and rows along P."""
    notes = []
    if path.is_dir():
        files, step = checked_slices(series_in(path) or series_in(path, 2))
        slices = slices_of_files(files)
        if strays := sorted(set(filter(is_picture, listing(path)[0])) - set(files)):
            notes.append(f"Not taken as slices: {some_of([file.name for file in strays])}.")
        if step > 1:
            notes.append(
                f"The slices' numbers go in steps of {step}; the spacing was taken as the distance "
                "from one file to the next."
            )
    else:
        slices = slices_of_tiff(path)
    if spacing_mm is None:
        raise NoSpacingError(f"slices carry no voxel size; {HOW_TO_GIVE}{_logged_size(path)}")
    size, spacing = np.array(slices.size), voxel_size_mm(spacing_mm)
    factors = _reduction(size, spacing)
    # A block's value lies at the centre of its voxels.
    to_lps = affine(np.diag(spacing * factors), spacing * (factors - 1) / 2)
    grid = Grid(tuple((-(-size // factors)).tolist()), to_lps)
    scan = Scan.from_slices(_block_means(slices, factors.tolist()), grid)
    if factors.max() > 1:
        notes.append(
            f"The stack of {_by(size)} voxels was reduced to {_by(grid.size)} as it was read, by "
            f"means of {_by(factors)}. The points refer to the whole stack."
        )
    scan.notes += tuple(notes)
    return scan


def _by(counts: Array | tuple[int, ...]) -> str:
    return " x ".join(map(str, counts))


def _logged_size(folder: Path) -> str:
    """Only a hint, since the slices may have been resized after the log was written."""
    for log in sorted(folder.glob("[!.]*.log")):
        with suppress(OSError), log.open("rb") as file:
            if found := _LOGGED_SIZE.search(file.read(2**16)):
                return f" ({log.name} says {float(found[1]) / 1000:g} mm)"
    return ""


def _reduction(size: Array, spacing_mm: Array) -> Array:
    """The least that will do, along the finest axes first."""
    factors = np.ones(3, int)
    while math.prod((-(-size // factors)).tolist()) > MOST_KEPT_VOXELS:
        next_mm = np.where(size >= 2 * (factors + 1), spacing_mm * (factors + 1), np.inf)
        factors += np.isclose(next_mm, next_mm.min(), rtol=1e-3, atol=0)
    return factors


def _block_means(slices: Slices, factors: list[int]) -> Iterator[Array]:
    reduced = (shrink(values[None], (*factors[:2], 1))[0] for values in slices.values)
    while block := list(islice(reduced, factors[2])):
        with np.errstate(all="ignore"):
            mean = np.mean(block, axis=0)
        yield mean
