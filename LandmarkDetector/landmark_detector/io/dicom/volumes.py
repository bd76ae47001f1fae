"""From a DICOM folder to scans on a regular grid."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from scipy import ndimage

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import Grid, affine
from landmark_detector.core.scan import Frames, Scan, check_shape
from landmark_detector.io.dicom.pixels import stored_values
from landmark_detector.io.dicom.planes import Plane, obstacle, quietly, read_planes
from landmark_detector.io.dicom.radiographs import is_radiograph, read_radiograph
from landmark_detector.io.dicom.regrouping import part_echoes, rejoin_studies
from landmark_detector.io.dicom.stacks import (
    Slice,
    Stack,
    choose_stack,
    count_stragglers,
    find_stacks,
)
from landmark_detector.io.folders import is_dicom, walk
from landmark_detector.io.placement import compare_with_slicer, dicom_place_in_slicer
from landmark_detector.io.spacing import Spacing
from stratified_forest.arrays import Array

MAX_FILES = 200_000
_OFF_GRID = 0.05  # of a voxel
_MOST_MISSING = 1 / 3
_RUN = 4  # So many like gaps in a row are a part with a spacing of its own.


def read_dicom(path: Path, series: str | None, spacing_mm: Spacing | None) -> Frames:
    """A volume or a cine; or, where there is none, the one radiograph."""
    files = [file for _, own in walk(path) for file in own] if path.is_dir() else [path]
    if len(files) > MAX_FILES:
        raise LandmarkError(f"the folder has more than {MAX_FILES:,} files")
    with quietly():
        headers = {file: read_planes(file) for file in files}
        damaged = [file.name for file, planes in headers.items() if planes is None]
        every = [plane for planes in headers.values() for plane in planes or ()]
        every = part_echoes(rejoin_studies(every))
        stacks = find_stacks(every)
        if not stacks and (films := [f for f in files if is_dicom(f) and is_radiograph(f)]):
            if len(films) > 1:
                raise LandmarkError(f"the folder holds {len(films)} radiographs; give one of them")
            return read_radiograph(films[0], spacing_mm)
        if not stacks and not path.is_dir():
            raise LandmarkError(
                "the DICOM file is truncated or damaged"
                if damaged
                else "this DICOM file holds no 3D volume and no radiograph; give its folder"
            )
        name = choose_stack(stacks, series, partial(_why_not, stacks, headers))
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
    for note in notes:
        frames.add_note(note)
    if stacks[name].first.is_stacked:
        _compare_stacked(frames, stacks[name])
    return frames


def _compare_stacked(frames: Frames, stack: Stack) -> None:
    first, last = stack.first, stack.slices[-1].planes[0]
    if first.path != last.path or not str(first.path).isprintable():
        return
    step = (last.frame - first.frame) / (frames.scans[0].stored_grid.size[2] - 1)
    if (in_slicer := dicom_place_in_slicer(first.path)) is not None:
        in_slicer = in_slicer @ affine(np.diag([1, 1, step]), np.array([0, 0, first.frame]))
    compare_with_slicer(frames, in_slicer, "its frames have no positions of their own")


def _why_not(stacks: dict[str, Stack], headers: dict[Path, list[Plane] | None], series: str) -> str:
    """Why a user's choice is not the name of a stack."""
    if any(name.startswith(f"{series}.") for name in stacks):
        return f"series {series} holds several stacks"
    for name, stack in stacks.items():
        if series in map(str, stack.series_numbers):
            return f"series {series} is only a part of the stack {name}"
    planes = [p for own in headers.values() for p in own or () if str(p.series_number) == series]
    if planes:
        first = planes[0]
        if any(abs(plane.normal @ first.normal) < 0.9999 for plane in planes):
            return f"the images of series {series} are not parallel, so they make no 3D volume"
        if all(np.allclose(p.origin_lps_mm, first.origin_lps_mm, atol=0.05) for p in planes):
            return f"series {series} shows a single slice, and a 3D volume is needed"
        return f"the images of series {series} differ in size or kind, so they make no 3D volume"
    obstacles = (
        obstacle(file, series) for file, own in headers.items() if not own and is_dicom(file)
    )
    reason = next(filter(None, obstacles), None)
    return f"series {series} {reason}" if reason else f"there is no series {series}"


def _assemble(stack: Stack) -> tuple[Frames, list[str]]:
    count, heights = stack.frame_count, np.array([own.height_mm for own in stack.slices])
    missing = _count_missing(stack, np.diff(heights))
    grid, places, shifts = _fit_grid(stack, heights, missing)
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

    used = [plane for planes in in_step for plane in planes]
    told = [*(n for plane in used for n in plane.notes), *(own.order_note for own in stack.slices)]
    notes = list(dict.fromkeys(filter(None, told)))
    if (spaces := _count_frames_of_reference(used)) > 1:
        notes.append(
            f"The slices were joined across {spaces} frames of reference (FrameOfReferenceUID), "
            "so they may not line up."
        )
    if missing:
        notes.append(f"{missing} slice(s) are missing, and were filled in from their neighbours.")
    if np.any(places % 1) or shifts.any() or len(places) + missing != grid.size[2]:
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


def _count_frames_of_reference(planes: list[Plane]) -> int:
    """Some anonymisers make one up for every image of a series, and then they tell nothing."""
    by_series = defaultdict(list)
    for plane in dict.fromkeys(planes):
        by_series[plane.series_number, plane.series].append(plane.frame_of_reference)
    telling = (own for own in by_series.values() if len(own) == 1 or len(set(own)) < len(own))
    return len(set().union(*telling) - {""})


def _usual(gaps: Array) -> float:
    return float(np.sort(gaps)[(len(gaps) - 1) // 2])


def _count_missing(stack: Stack, gaps: Array) -> int:
    """Each gap is measured by the spacing that is usual in its own part of the stack."""
    thickness = np.array([own.planes[0].thickness_mm for own in stack.slices]).round(2)
    expected = _by_thickness(gaps, thickness) if np.ptp(thickness) else _by_runs(gaps)
    return int(np.maximum(np.floor(gaps / expected + 0.25) - 1, 0).sum())


def _by_thickness(gaps: Array, thickness: Array) -> Array:
    """For each gap, the wider of the spacings that slices as thick as its two usually have."""
    spacing = np.empty(len(thickness))
    for value in np.unique(thickness):
        is_own = thickness == value
        within = gaps[is_own[:-1] & is_own[1:]]
        spacing[is_own] = _usual(within) if within.size else value or _usual(gaps)
    return np.maximum(spacing[:-1], spacing[1:])


def _by_runs(gaps: Array) -> Array:
    """For each gap, the wider of the spacings of the nearest even runs before and after it."""
    is_even = np.zeros(len(gaps), bool)
    for start in range(len(gaps) - _RUN + 1):
        run = gaps[start : start + _RUN].tolist()
        if max(run) < 1.2 * min(run):
            is_even[start : start + _RUN] = True
    if not (even := np.flatnonzero(is_even)).size:
        return np.full(len(gaps), _usual(gaps))
    every = np.arange(len(gaps))
    nearest = [np.searchsorted(even, every, "right") - 1, np.searchsorted(even, every)]
    return gaps[even.take(nearest, mode="clip")].max(axis=0)


def _fit_grid(stack: Stack, heights: Array, missing: int) -> tuple[Grid, Array, Array]:
    """A grid from the first slice to the last, which slants if the gantry was tilted.

    Also each slice's place along it, and how far it lies off it within its plane, in voxels.
    """
    first, gaps = stack.first, np.diff(heights)
    origins = np.array([own.planes[0].origin_lps_mm for own in stack.slices])
    usual = _usual(gaps)
    # Rounded positions make single gaps inexact, so whole gaps are counted where they are near it.
    is_whole = (
        np.all(np.abs(gaps / usual - np.round(gaps / usual)) < 0.2) and gaps.min() > usual / 2
    )
    is_whole &= not (np.convolve(gaps > 1.5 * usual, np.ones(_RUN, int)) == _RUN).any()
    steps = int(np.round(gaps / usual).sum() if is_whole else np.ceil(np.ptp(heights) / usual))
    if is_whole and missing > _MOST_MISSING * steps:
        raise LandmarkError(f"{missing} of the {len(heights) + missing} slices are missing")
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
