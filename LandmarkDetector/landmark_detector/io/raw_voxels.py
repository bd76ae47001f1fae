"""Files that hold their voxels as a plain array, maybe compressed with gzip."""

import gzip
import math
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import Grid
from landmark_detector.core.scan import Scan, grey_of
from stratified_forest.arrays import Array

_GZIP_START = b"\x1f\x8b\x08"
_UNPACKED_SUFFIXES = {".gz": "", ".mgz": ".mgh"}


def open_raw(path: Path) -> BufferedIOBase:
    """Unpacked, if the name says that it is packed."""
    unpacked = _UNPACKED_SUFFIXES.get(path.suffix.lower())
    return path.open("rb") if unpacked is None else gzip.open(path, "rb")


def check_compression(path: Path, starts: tuple[bytes, ...]) -> None:
    """Name the cause if only the suffix is wrong. An unpacked file begins with one of `starts`."""
    with path.open("rb") as file:
        start = file.read(4)
    unpacked = _UNPACKED_SUFFIXES.get(path.suffix.lower())
    if unpacked is not None and start in starts:
        raise LandmarkError(
            "the file is not compressed with gzip, though its name says so; "
            f"rename it to {path.stem}{unpacked}"
        )
    if unpacked is None and start.startswith(_GZIP_START):
        name = f"{path.stem}.mgz" if path.suffix.lower() == ".mgh" else f"{path.name}.gz"
        raise LandmarkError(
            f"the file is compressed with gzip, but its name does not say so; rename it to {name}"
        )


def read_volumes(
    file: BufferedIOBase, dtype: str, grid: Grid, count: int, rescale: tuple[float, float] = (1, 0)
) -> tuple[Scan, ...]:
    """From where the file stands. `rescale` is the values' slope and intercept."""
    slice_bytes = np.dtype(dtype).itemsize * math.prod(grid.size[:2])

    def slices() -> Iterator[Array]:
        for _ in range(grid.size[2]):
            values = np.frombuffer(file.read(slice_bytes), dtype)
            values = (grey_of(values) if values.ndim > 1 else values).reshape(grid.size[1::-1])
            if rescale != (1, 0):
                with np.errstate(all="ignore"):  # What is not finite is blanked later.
                    values = values * rescale[0] + rescale[1]
            yield values

    scans = tuple(Scan.from_slices(slices(), grid) for _ in range(count))
    while file.read(1 << 20):
        pass  # gzip tests its checksum only at the end.
    return scans
