"""FreeSurfer's MGH and MGZ files, which SimpleITK does not read."""

import struct
from pathlib import Path

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import Grid, affine
from landmark_detector.core.scan import Frames, check_shape
from landmark_detector.io.raw_voxels import check_compression, open_raw, read_volumes

_HEADER_BYTES = 284
_TYPES = {0: "u1", 1: ">i4", 3: ">f4", 4: ">i2", 10: ">u2"}
# Voxel sizes, axes and centre of a file that states none: coronal slices of 1 mm.
_DEFAULT_PLACE = (1, 1, 1, -1, 0, 0, 0, 0, -1, 0, 1, 0, 0, 0, 0)


def read_mgh(path: Path) -> Frames:
    check_compression(path, (b"\0\0\0\1",))
    with open_raw(path) as file:
        header = file.read(_HEADER_BYTES)
        version, *size, count, code, _, is_placed = struct.unpack_from(">7ih", header)
        place = np.array(
            struct.unpack_from(">15f", header, 30) if is_placed > 0 else _DEFAULT_PLACE
        )
        if version & 0xFF != 1 or not np.isfinite(place).all():
            raise ValueError("not an MGH header")
        check_shape((*size, count))
        if code not in _TYPES:
            raise LandmarkError("the scan's values are not real numbers")
        axes = place[3:12].reshape(3, 3).T * place[:3]
        to_ras = affine(axes, place[12:] - axes @ size / 2)
        grid = Grid(tuple(size), np.diag([-1, -1, 1, 1]) @ to_ras)
        frames = Frames(read_volumes(file, _TYPES[code], grid, count))
    if is_placed <= 0:
        frames.add_note("The file states no orientation, so FreeSurfer's default was assumed.")
    return frames
