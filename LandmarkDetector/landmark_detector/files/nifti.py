"""NIfTI voxels. ITK reads a truncated file without complaint and turns NaN into 0."""

import gzip
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from landmark_detector.errors import LandmarkError
from stratified_forest.arrays import Array

_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4"}
_TYPES |= {1024: "i8", 1280: "u8"}
_HEADER_SIZES = (348, 540)


def read_nifti_voxels(path: Path, header: sitk.ImageFileReader) -> Array:
    """[k, j, i] The first volume, with the header's slope and intercept applied."""
    code = int(header.GetMetaData("datatype"))
    if code not in _TYPES:
        raise LandmarkError("the scan's values are not real numbers")
    shape = header.GetSize()[2::-1]
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        first_word = file.read(4)
        is_little = int.from_bytes(first_word, "little") in _HEADER_SIZES
        dtype = np.dtype(("<" if is_little else ">") + _TYPES[code])
        header_end = int.from_bytes(first_word, "little" if is_little else "big") + 4
        file.seek(max(int(float(header.GetMetaData("vox_offset"))), header_end))
        wanted = dtype.itemsize * int(np.prod(shape))
        data = file.read(wanted)
        while file.read(1 << 20):
            pass  # gzip tests its checksum only at the end.
    if len(data) < wanted:
        raise EOFError
    voxels = np.frombuffer(data, dtype, wanted // dtype.itemsize).reshape(shape)
    slope, intercept = (float(header.GetMetaData(key)) for key in ("scl_slope", "scl_inter"))
    if slope == 0 or (slope, intercept) == (1, 0):
        return voxels
    return voxels * np.float32(slope) + np.float32(intercept)
