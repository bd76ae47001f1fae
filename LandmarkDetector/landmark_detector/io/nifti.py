"""NIfTI files, also as a header and image pair, and the Analyze files that those grew from.

ITK refuses or squares up sheared axes, reads a truncated file without complaint and turns NaN into
0. Where the geometry here is not the same as its own, and so as Slicer's, a note says so.
"""

import math
import struct
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import Grid, affine, axis_lengths, turn_by, unit_axes
from landmark_detector.core.scan import Frames, Scan, check_shape, grey_of
from landmark_detector.io.placement import compare_with_slicer, farthest_mm, shown_mm
from landmark_detector.io.raw_voxels import check_compression, open_raw, read_volumes
from landmark_detector.io.spacing import Spacing, pixels_to_lps
from stratified_forest.arrays import Array

_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4"}
_TYPES |= {1024: "i8", 1280: "u8"}
_COLOUR_CHANNELS = {128: 3, 2304: 4}
# By the header's length, which tells NIfTI-1 from 2: each field's place and format.
_LAYOUTS = {
    348: {
        "dim": (40, "8h"),
        "datatype": (70, "h"),
        "pixdim": (76, "8f"),
        "offset": (108, "f"),
        "rescale": (112, "2f"),
        "units": (123, "B"),
        "start_time": (136, "f"),
        "magic": (344, "4s"),
        "codes": (252, "2h"),
        "qform": (256, "6f"),
        "sform": (280, "12f"),
    },
    540: {
        "dim": (16, "8q"),
        "datatype": (12, "h"),
        "pixdim": (104, "8d"),
        "offset": (168, "q"),
        "rescale": (176, "2d"),
        "units": (500, "i"),
        "start_time": (216, "d"),
        "magic": (4, "4s"),
        "codes": (344, "2i"),
        "qform": (352, "6d"),
        "sform": (400, "12d"),
    },
}
_NIFTI_1 = 348
_STARTS = tuple(struct.pack(f"{order}i", length) for order in "<>" for length in _LAYOUTS)
_MM_PER_UNIT = {1: 1e3, 3: 1e-3}
_MS_PER_UNIT = {8: 1e3, 16: 1.0, 24: 1e-3}
_SCANNER = 1
_SHEARED, _SHEARED_FOR_ITK = 1e-3, 1e-4


@dataclass(frozen=True)
class _Header:
    byte_order: str
    length: int
    dim: tuple[int, ...]
    datatype: tuple[int]
    pixdim: tuple[float, ...]
    offset: tuple[float]
    rescale: tuple[float, float]
    units: tuple[int]
    start_time: tuple[float]
    magic: tuple[bytes]
    codes: tuple[int, int]
    qform: tuple[float, ...]
    sform: tuple[float, ...]

    @property
    def is_analyze(self) -> bool:
        return not self.magic[0].startswith((b"n+", b"ni"))

    @property
    def prefers_sform(self) -> bool:
        qform_code, sform_code = self.codes
        return sform_code > 0 and (qform_code <= 0 or sform_code == _SCANNER)

    @property
    def sform_rows(self) -> Array:
        return np.reshape(self.sform, (3, 4))


def read_nifti(
    path: Path, image_path: Path | None = None, spacing_mm: Spacing | None = None
) -> Frames:
    """`image_path` holds the voxels of a pair. `spacing_mm` is for a 2D image that states none."""
    check_compression(path, _STARTS)
    with open_raw(path) as file:
        header = _parse(file.read(max(_LAYOUTS)), is_pair=image_path is not None)
    size = header.dim[1 : header.dim[0] + 1]
    [code] = header.datatype
    colours = _COLOUR_CHANNELS.get(code, 1)
    check_shape(size[:4], colours * math.prod(size[4:]))
    if math.prod(size[4:]) > 1:
        check_shape(size)  # Colours and frames together are too many dimensions.
    if code not in _TYPES and colours == 1:
        raise LandmarkError("the scan's values are not real numbers")
    if size[2:3] in ((), (1,)):
        size, header = (*size[:2], 1, *size[3:]), _with_third_axis(header)
    is_unsized = size[2] == 1 and not (header.prefers_sform or all(header.pixdim[1:3]))
    to_lps = (
        pixels_to_lps(spacing_mm) if is_unsized else _index_to_lps(header, header.prefers_sform)
    )
    grid, count = Grid(size[:3], to_lps), math.prod(size[3:])
    dtype = f"{colours}u1" if colours > 1 else header.byte_order + _TYPES[code]
    slope, intercept = (x if math.isfinite(x) else 0.0 for x in header.rescale)
    with open_raw(image_path or path) as file:
        file.seek(max(int(header.offset[0]), 0 if image_path else header.length + 4))
        rescale = (slope, intercept) if slope else (1, 0)
        scans = read_volumes(file, dtype, grid, count, rescale)
    if math.prod(size[4:]) > 1:  # ITK stores a vector's components as volumes.
        grey = grey_of(np.stack([scan.voxels for scan in scans], axis=-1))
        scans, count = (Scan(grey, scans[0].grid.index_to_lps, scans[0].stored_grid),), 1
    frames = Frames(scans, _times_ms(header, count))
    _note_doubtful_sides(frames, header)
    compare_with_slicer(frames, *_in_slicer(header))
    return frames


def _parse(data: bytes, *, is_pair: bool) -> _Header:
    for order in "<>":
        [length] = struct.unpack_from(f"{order}i", data)
        if length not in _LAYOUTS:
            continue
        fields = {
            name: struct.unpack_from(order + kind, data, at)
            for name, (at, kind) in _LAYOUTS[length].items()
        }
        header = _Header(order, length, **fields)
        if header.is_analyze:  # It uses these bytes for other things.
            header = replace(header, codes=(0, 0), units=(0,), rescale=(1, 0))
        is_valid = 1 <= header.dim[0] <= 7 and np.all(np.abs(header.pixdim[1:4]) < 1e9)
        if is_valid and (is_pair or header.magic[0].startswith(b"n+")):
            return header
    raise ValueError("not a NIfTI header")


def _with_third_axis(header: _Header) -> _Header:
    """Writers of 2D images may leave it 0."""
    rows = header.sform_rows.copy()
    with np.errstate(all="ignore"):
        if not rows[:, 2].any():
            rows[:, 2] = np.cross(rows[:, 0], rows[:, 1])
    pixdim = (*header.pixdim[:3], header.pixdim[3] or 1.0, *header.pixdim[4:])
    return replace(header, pixdim=pixdim, sform=tuple(rows.ravel().tolist()))


def _times_ms(header: _Header, count: int) -> tuple[float, ...] | None:
    unit, interval = _MS_PER_UNIT.get(header.units[0] & 56), header.pixdim[4]
    # Writers that know no interval put 1, and ITK even calls that a second.
    if count == 1 or not unit or not 0.01 <= interval * unit < 1e9 or interval == 1:
        return None
    start = header.start_time[0] if abs(header.start_time[0]) < 1e9 else 0.0
    # Rounded, so that single precision does not show in a table.
    return tuple(round((start + n * interval) * unit, 3) for n in range(count))


def _note_doubtful_sides(frames: Frames, header: _Header) -> None:
    if header.is_analyze:
        frames.add_note(
            "An Analyze file states no orientation. Its axes were taken to run left, back and up, "
            "so check the sides."
        )
    rows, grid = header.sform_rows, frames.scans[0].stored_grid
    if min(header.codes) <= 0 or not _is_valid(rows) or not np.all(np.abs(header.qform) < 1e9):
        return
    if (np.linalg.det(rows[:, :3]) < 0) != (header.pixdim[0] < 0):
        used = "sform" if header.prefers_sform else "qform"
        apart_mm = farthest_mm(grid, _index_to_lps(header, not header.prefers_sform))
        frames.add_note(
            f"The header's sform and qform mirror each other, and lie up to {shown_mm(apart_mm)} "
            f"apart. The {used} was used, so check the sides."
        )


def _in_slicer(header: _Header) -> tuple[Array | None, str]:
    """Where ITK puts the voxels, if anywhere, and why that may be another place."""
    if header.length != _NIFTI_1:
        return None, "it reads no NIfTI-2"
    by_sform, pixdim, causes = header.prefers_sform, np.array(header.pixdim[1:4]), []
    axes = unit_axes(header.sform_rows) if by_sform else np.eye(3)
    if np.abs(axes @ axes.T - np.eye(3)).max() > _SHEARED_FOR_ITK:
        if header.codes[0] <= 0 or not np.all(np.abs(header.qform) < 1e9):
            return None, "its sform is sheared and it has no qform"
        by_sform = False
        causes.append("it takes the qform where the sform is sheared")
    if (pixdim < 0).any():
        causes.append("it reverses an axis whose pixdim is negative")
    if not pixdim.all():
        causes.append("it takes a pixdim of 0 for 1")
    sizes = (header.pixdim[0], *np.where(pixdim, pixdim, 1.0))
    to_lps = _index_to_lps(replace(header, pixdim=sizes), by_sform)
    return to_lps * (*np.sign(sizes[1:]), 1), " and ".join(causes)


def _index_to_lps(header: _Header, by_sform: bool) -> Array:
    pixdim = np.abs(header.pixdim[1:4])
    spacing = np.where(pixdim > 0, pixdim, 1.0)
    if by_sform:
        to_ras = _from_sform(header.sform_rows, pixdim)
    elif header.codes[0] > 0:
        vector = np.array(header.qform[:3])
        sine = float(np.linalg.norm(vector))
        # Single precision cannot tell a half turn from one that falls just short of it.
        angle = np.pi if 1 - sine**2 < 1e-7 else 2 * np.arcsin(sine)
        axes = turn_by(vector / (sine or 1) * angle) * (1, 1, -1 if header.pixdim[0] < 0 else 1)
        to_ras = affine(axes * spacing, np.array(header.qform[3:]))
    else:
        to_ras = affine(np.diag(spacing * (-1, -1, 1)))
    unit = _MM_PER_UNIT.get(header.units[0] & 7, 1.0)
    return np.diag([-unit, -unit, unit, 1]) @ to_ras


def _is_valid(rows: Array) -> bool:
    return bool(np.all(np.abs(rows) < 1e9) and axis_lengths(rows).all())


def _from_sform(rows: Array, pixdim: Array) -> Array:
    """The voxel size rules over the sform's own lengths, except along the slant of a tilted CT."""
    if not _is_valid(rows):
        raise LandmarkError("the scan's spacing, origin or direction is not valid")
    axes, lengths = unit_axes(rows), axis_lengths(rows)
    is_sheared = np.abs(axes.T @ axes - np.eye(3)).max() > _SHEARED
    if pixdim.all() and not (is_sheared and np.isclose(lengths, pixdim, _SHEARED).sum() >= 2):
        lengths = pixdim
    return affine(axes * lengths, rows[:, 3])
