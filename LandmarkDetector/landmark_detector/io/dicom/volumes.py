"""From a DICOM folder to scans on a regular grid."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy import ndimage

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import Grid, affine
from landmark_detector.core.scan import Frames, Scan, check_shape
from landmark_detector.io.dicom.pixels import stored_values
from landmark_detector.io.dicom.planes import Plane, quietly, read_planes
from landmark_detector.io.dicom.stacks import (
    Slice,
    Stack,
    choose_stack,
    count_stragglers,
    find_stacks,
)
from landmark_detector.io.folders import walk
from stratified_forest.arrays import Array

MAX_FILES = 200_000
_OFF_GRID = 0.05  # of a voxel
_MOST_MISSING = 1 / 3


def read_dicom(path: Path, series: str | None) -> Frames:
    files = [file for _, own in walk(path) for file in own] if path.is_dir() else [path]
    if len(files) > MAX_FILES:
        raise LandmarkError(f"the folder has more than {MAX_FILES:,} files")
    with quietly():
        headers = {file: read_planes(file) for file in files}
        damaged = [file.name for file, planes in headers.items() if planes is None]
        every = [plane for planes in headers.values() for plane in planes or ()]
        stacks = find_stacks(every)
        if not stacks and not path.is_dir() and not damaged:
            raise LandmarkError("this DICOM file holds no 3D volume; give its folder")
        name = choose_stack(stacks, series)
        frames, notes = _assemble(stacks[name])
    if len(stacks) > 1 and not series:
        notes.insert(0, f"Series {name} was chosen among {len(stacks)}: {stacks[name].describe()}.")
    if stragglers := count_stragglers(stacks[name], every):
        notes.append(f"At {stragglers} end(s), slices of another size were left out.")
    folders = {plane.path.parent for own in stacks[name].slices for plane in own.planes}
    damaged += [
        f.name for f in files if f.parent in folders and f.is_file() and not f.stat().st_size
    ]
    if damaged:
        notes.append(f"{len(damaged)} damaged DICOM file(s) were left out, such as {damaged[0]}.")
    for scan in frames.scans:
        scan.notes = tuple(notes)
    return frames


def _assemble(stack: Stack) -> tuple[Frames, list[str]]:
    count, heights = stack.frame_count, np.array([own.height_mm for own in stack.slices])
    grid, places, shifts = _fit_grid(stack, heights)
    check_shape((*grid.size, count))
    complete = [own.planes for own in stack.slices if len(own.planes) == count]
    times = np.median([[plane.time or 0 for plane in planes] for planes in complete], axis=0)
    in_step = [_in_step(own, times) for own in stack.slices]
    # A file of several frames is decoded once, however the slices and frames take turns at it.
    files = {plane.path for planes in in_step for plane in planes if plane.frame}
    decoded = lru_cache(2 * len(files) + 1)(stored_values)

    def scan_at(frame: int) -> Scan:
        @lru_cache(2)
        def values(number: int) -> Array:
            plane = in_step[number][frame]
            slope, intercept = map(np.float32, plane.rescale)
            pixels = decoded(plane.path)[plane.frame] * slope + intercept
            if shifts[number].any():
                pixels = ndimage.shift(pixels, shifts[number, ::-1], order=1, mode="nearest")
            return pixels

        return Scan.from_slices(_interpolated(values, places, grid.size[2]), grid)

    notes = []
    if missing := int(np.sum(np.maximum(np.round(np.diff(places)) - 1, 0))):
        notes.append(f"{missing} slice(s) are missing, and were filled in from their neighbours.")
    if np.any(places % 1) or shifts.any():
        notes.append("The slices lie unevenly, and were resampled from their true places.")
    if repeated := sum(own.had_repeats for own in stack.slices):
        notes.append(f"{repeated} slice(s) have repeated images; the latest were used.")
    if odd := len(stack.slices) - len(complete):
        notes.append(
            f"{odd} slice(s) have other than {count} frames; the nearest in time were used."
        )
    has_times = count > 1 and stack.first.time_is_in_ms and np.all(np.diff(times) > 0)
    scans = tuple(map(scan_at, range(count)))
    return Frames(scans, tuple(times.tolist()) if has_times else None), notes


def _fit_grid(stack: Stack, heights: Array) -> tuple[Grid, Array, Array]:
    """A grid from the first slice to the last, which slants if the gantry was tilted.

    Also each slice's place along it, and how far it lies off it within its plane, in voxels.
    """
    first, gaps = stack.first, np.diff(heights)
    origins = np.array([own.planes[0].origin_lps_mm for own in stack.slices])
    usual = np.sort(gaps)[(len(gaps) - 1) // 2]
    # Rounded positions make single gaps inexact, so whole gaps are counted where they are near it.
    is_whole = (
        np.all(np.abs(gaps / usual - np.round(gaps / usual)) < 0.2) and gaps.min() > usual / 2
    )
    # Several wide gaps in a row are a part with thicker slices.
    is_whole &= not (np.convolve(gaps > 1.5 * usual, np.ones(4, int)) == 4).any()
    steps = int(np.round(gaps / usual).sum() if is_whole else np.ceil(np.ptp(heights) / usual))
    if is_whole and len(gaps) < (1 - _MOST_MISSING) * steps:
        raise LandmarkError(f"{steps - len(gaps)} of the {steps + 1} slices are missing")
    step = (origins[-1] - origins[0]) / steps
    grid = Grid(
        (*first.size, steps + 1), affine(np.column_stack([*first.steps_mm, step]), origins[0])
    )
    indices = grid.to_index(origins)
    indices = np.where(np.abs(indices - indices.round()) < _OFF_GRID, indices.round(), indices)
    return grid, indices[:, 2], indices[:, :2]


def _in_step(own: Slice, times: Array) -> Sequence[Plane]:
    """A slice's image for each frame. Beats differ in length, so equal counts pair in order."""
    if len(own.planes) == len(times):
        return own.planes
    own_times = np.array([plane.time or 0 for plane in own.planes])
    nearest = np.abs(times[:, None] - own_times).argmin(axis=1)
    if not np.ptp(own_times):
        nearest = np.arange(len(times)) * len(own_times) // len(times)
    return [own.planes[number] for number in nearest]


def _interpolated(values: Callable[[int], Array], places: Array, count: int) -> Iterator[Array]:
    for position in np.interp(np.arange(count), places, np.arange(len(places))).tolist():
        below, share = int(position), position % 1
        yield values(below) * (1 - share) + values(below + 1) * share if share else values(below)
