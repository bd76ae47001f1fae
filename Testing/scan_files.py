"""Small scan files with the headers that SimpleITK will not write."""

import gzip
import struct

import numpy as np
import SimpleITK as sitk


def nifti(path, voxels, pixdim, codes, qform=(0,) * 6, sform=(0,) * 12, units=2):
    """`pixdim` starts with the qform's handedness, and may end with the frames' interval."""
    header = bytearray(352)
    struct.pack_into("<i", header, 0, 348)
    struct.pack_into("<8h", header, 40, *(voxels.ndim, *voxels.shape[::-1], 1, 1, 1, 1)[:8])
    struct.pack_into("<2h", header, 70, 16, 32)
    struct.pack_into("<9f", header, 76, *(*pixdim, 1, 1, 1, 1)[:8], 352)
    struct.pack_into("<2h18f", header, 252, *codes, *qform, *np.ravel(sform))
    header[123], header[344:348] = units, b"n+1\0"
    path.write_bytes(header + voxels.astype("<f4").tobytes())
    return path


def analyze(path, image):
    """A pair whose header lacks NIfTI's mark, so that its forms mean nothing."""
    sitk.WriteImage(image, path)
    path.write_bytes(path.read_bytes()[:344] + bytes(4))
    return path


def nrrd_in(path, image, units):
    sitk.WriteImage(image, path)
    line = "space units: " + " ".join(f'"{unit}"' for unit in units) + "\nkinds:"
    path.write_bytes(path.read_bytes().replace(b"kinds:", line.encode(), 1))
    return path


def mgh(path, frames, spacing, axes_ras, centre_ras):
    """`frames` is [frame, k, j, i], and `axes_ras` has a row for each axis."""
    place = (*spacing, *np.ravel(axes_ras), *centre_ras)
    header = struct.pack(">7ih15f", 1, *frames.shape[::-1], 4, 0, 1, *place)
    data = header.ljust(284, b"\0") + frames.astype(">i2").tobytes() + bytes(20)
    path.write_bytes(gzip.compress(data) if path.suffix == ".mgz" else data)
    return path


def layered_segmentation(path, layers):
    """`layers` is [layer, k, j, i]."""
    header = [
        "NRRD0004",
        "type: unsigned char",
        "dimension: 4",
        "space: left-posterior-superior",
        "sizes: " + " ".join(map(str, (len(layers), *layers.shape[:0:-1]))),
        "space directions: none (1,0,0) (0,1,0) (0,0,1)",
        "kinds: list domain domain domain",
        "encoding: raw",
        "space origin: (0,0,0)",
        "Segment0_ID:=first",
    ]
    voxels = np.moveaxis(layers, 0, -1).astype(np.uint8)
    path.write_bytes("\n".join([*header, "", ""]).encode() + voxels.tobytes())
    return path
