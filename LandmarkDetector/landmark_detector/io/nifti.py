"""NIfTI files.

ITK refuses or squares up sheared axes, reads a truncated file without complaint and turns NaN into
0. Where it can read a header, the geometry here is the same as its own, and so as Slicer's.
"""

import gzip
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import Grid, affine, axis_lengths, turn_by, unit_axes
from landmark_detector.core.scan import Frames, Scan, check_shape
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
        "codes": (344, "2i"),
        "qform": (352, "6d"),
        "sform": (400, "12d"),
    },
}
_MM_PER_UNIT = {1: 1e3, 3: 1e-3}
_SCANNER = 1
_SHEARED = 1e-3


@dataclass(frozen=True)
class _Header:
    dim: tuple[int, ...]
    datatype: tuple[int]
    pixdim: tuple[float, ...]
    offset: tuple[float]
    rescale: tuple[float, float]
    units: tuple[int]
    codes: tuple[int, int]
    qform: tuple[float, ...]
    sform: tuple[float, ...]


def read_nifti(path: Path) -> Frames:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        header, order, length = _parse(file.read(max(_LAYOUTS)))
        size = header.dim[1 : header.dim[0] + 1]
        [code] = header.datatype
        check_shape(size[:4], _COLOUR_CHANNELS.get(code) or math.prod(size[4:]))
        if code not in _TYPES:
            raise LandmarkError("the scan's values are not real numbers")
        dtype, grid = np.dtype(order + _TYPES[code]), Grid(size[:3], _index_to_lps(header))
        slope, intercept = (x if math.isfinite(x) else 0.0 for x in header.rescale)

        def slices() -> Iterator[Array]:
            for _ in range(size[2]):
                data = file.read(dtype.itemsize * size[0] * size[1])
                values = np.frombuffer(data, dtype).reshape(size[1::-1])
                is_plain = slope == 0 or (slope, intercept) == (1, 0)
                yield values if is_plain else values * slope + intercept

        file.seek(max(int(header.offset[0]), length + 4))
        scans = tuple(Scan.from_slices(slices(), grid) for _ in range(math.prod(size[3:])))
        while file.read(1 << 20):
            pass  # gzip tests its checksum only at the end.
    return Frames(scans)


def _parse(data: bytes) -> tuple[_Header, str, int]:
    """The header, its byte order and its length."""
    for order in "<>":
        [length] = struct.unpack_from(f"{order}i", data)
        if length in _LAYOUTS and b"n+" in (data[4:6], data[344:346]):
            header = _Header(
                **{
                    name: struct.unpack_from(order + kind, data, at)
                    for name, (at, kind) in _LAYOUTS[length].items()
                }
            )
            if 1 <= header.dim[0] <= 7 and np.all(np.abs(header.pixdim[1:4]) < 1e9):
                return header, order, length
    raise ValueError("not a NIfTI header")


def _index_to_lps(header: _Header) -> Array:
    (qform_code, sform_code), pixdim = header.codes, np.abs(header.pixdim[1:4])
    spacing = np.where(pixdim > 0, pixdim, 1.0)
    if sform_code > 0 and (qform_code <= 0 or sform_code == _SCANNER):
        to_ras = _from_sform(np.reshape(header.sform, (3, 4)), pixdim)
    elif qform_code > 0:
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


def _from_sform(rows: Array, pixdim: Array) -> Array:
    """The voxel size rules over the sform's own lengths, except along the slant of a tilted CT."""
    if not np.all(np.abs(rows) < 1e9) or not axis_lengths(rows).all():
        raise LandmarkError("the scan's spacing, origin or direction is not valid")
    axes, lengths = unit_axes(rows), axis_lengths(rows)
    is_sheared = np.abs(axes.T @ axes - np.eye(3)).max() > _SHEARED
    if pixdim.all() and not (is_sheared and np.isclose(lengths, pixdim, _SHEARED).sum() >= 2):
        lengths = pixdim
    return affine(axes * lengths, rows[:, 3])
