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
        byte_order = "<" if int.from_bytes(file.read(4), "little") in _HEADER_SIZES else ">"
        dtype = np.dtype(byte_order + _TYPES[code])
        file.seek(int(float(header.GetMetaData("vox_offset"))))
        wanted = dtype.itemsize * int(np.prod(shape))
        # Asking for a byte more makes gzip reach, and so test, its checksum.
        data = file.read(wanted + 1)
    if len(data) < wanted:
        raise EOFError
    voxels = np.frombuffer(data, dtype, wanted // dtype.itemsize).reshape(shape)
    slope, intercept = (float(header.GetMetaData(key)) for key in ("scl_slope", "scl_inter"))
    if slope == 0 or (slope, intercept) == (1, 0):
        return voxels
    return voxels * np.float32(slope) + np.float32(intercept)
