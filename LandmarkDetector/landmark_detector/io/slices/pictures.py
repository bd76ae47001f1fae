"""The slices in picture files, one at a time, once their headers have been checked."""

import math
import os
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from landmark_detector.core.errors import LandmarkError
from landmark_detector.io.native_logs import failing_if_vtk_complains, quiet_codecs
from landmark_detector.io.slices.tiff_pages import Page, read_pages
from stratified_forest.arrays import Array

MAX_SLICES, MAX_PIXELS, MAX_STACK_VOXELS = 20_000, 8192**2, 4096**3
_WHOLE_BYTES, _SLAB_BYTES = 2**29, 2**27
_DAMAGED = "is truncated or damaged, or is a kind of picture that cannot be read"
_IMAGE_IO = {".png": "PNGImageIO", ".bmp": "BMPImageIO"}
_BMP_HEADER = struct.Struct("<10xI4xii2xHI")


@dataclass(frozen=True, eq=False)
class Slices:
    size: tuple[int, int, int]
    values: Iterator[Array]
    """Each slice as [row, column], with a third axis for colours. It is read when it is reached."""


def slices_of_files(paths: Sequence[Path]) -> Slices:
    _check_size((1, 1, len(paths)))
    headers = [_header(paths[0])]
    _check_size(size := (*headers[0][0], len(paths)))
    headers += map(_header, paths[1:])
    _require_alike(headers, [path.name for path in paths])
    return Slices(size, map(_pixels, paths))


def slices_of_tiff(path: Path) -> Slices:
    pages = read_pages(path, MAX_SLICES + 1)
    first, count = pages[0], max(len(pages), pages[0].imagej.get("images", 0))
    if count == 1:
        raise LandmarkError(ONE_SLICE)
    _check_size(size := (*first.size, count))
    axes = [first.imagej.get(name, 1) for name in ("channels", "slices", "frames")]
    if axes[0] > 1 or min(axes[1:]) > 1:
        raise LandmarkError("the stack has several channels or time points; save one of them")
    _require_alike(
        [(page.size, page.bits * page.samples) for page in pages],
        [f"page {number}" for number in range(1, len(pages) + 1)],
    )
    if count > len(pages):
        # Past 4 GB, ImageJ lists one page and writes the others straight after it.
        end = first.start + count * first.byte_count
        if len(pages) > 1 or first.is_compressed or first.bits % 8 or end > path.stat().st_size:
            raise LandmarkError(f"the file {_DAMAGED}")
        return Slices(size, _unlisted_pages(path, first, count))
    is_large = count * first.byte_count > _WHOLE_BYTES
    return Slices(size, _pages_in_slabs(path, first, count) if is_large else _whole(path, count))


ONE_SLICE = "the picture is 2D; for a stack of slices, give their folder"


def _check_size(size: tuple[int, int, int]) -> None:
    if size[2] > MAX_SLICES or size[0] * size[1] > MAX_PIXELS or math.prod(size) > MAX_STACK_VOXELS:
        raise LandmarkError(
            f"the stack has more than {MAX_SLICES:,} slices, {MAX_PIXELS:,} pixels in a slice or "
            f"{MAX_STACK_VOXELS:,} voxels; crop or reduce it"
        )


def _require_alike(headers: Sequence[tuple[tuple[int, int], int]], names: Sequence[str]) -> None:
    [((size, bits), _)] = Counter(headers).most_common(1)
    for (own_size, own_bits), name in zip(headers, names, strict=True):
        if own_size != size:
            raise LandmarkError(
                f"the slices have mixed sizes: {name} is {own_size[0]} x {own_size[1]}, and most "
                f"are {size[0]} x {size[1]}"
            )
        if own_bits != bits:
            raise LandmarkError(
                f"the slices have mixed depths: {name} has {own_bits} bits, and most have {bits}"
            )


@contextmanager
def _reader_of(path: Path) -> Iterator[sitk.ImageFileReader]:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(_IMAGE_IO.get(path.suffix.lower(), "TIFFImageIO"))
    try:
        # SimpleITK aborts the process on a name that is not valid Unicode.
        reader.SetFileName(str(path).encode().decode())
        with quiet_codecs():
            yield reader
    except PermissionError:
        raise LandmarkError(f"no permission to read {path.name}") from None
    except (RuntimeError, OSError, ValueError, struct.error) as error:
        raise LandmarkError(f"{path.name} {_DAMAGED}") from error


def _header(path: Path) -> tuple[tuple[int, int], int]:
    """Its size and its bits per value, if the file is whole."""
    with _reader_of(path) as reader, path.open("rb") as file:
        if path.suffix.lower() == ".bmp":
            # ITK fills up a short BMP without a word.
            start, width, height, bits, packed = _BMP_HEADER.unpack(file.read(_BMP_HEADER.size))
            needed = 0 if packed in (1, 2) else (width * bits + 31) // 32 * 4 * abs(height)
            if width <= 0 or not height or start + needed > file.seek(0, os.SEEK_END):
                raise ValueError
            return (width, abs(height)), 8
        if path.suffix.lower() == ".png":
            file.seek(max(path.stat().st_size - 64, 0))
            if b"IEND" not in file.read():
                raise ValueError
            reader.ReadImageInformation()
            is_deep = reader.GetPixelID() in (sitk.sitkUInt16, sitk.sitkVectorUInt16)
            return reader.GetSize()[:2], 16 if is_deep else 8
        first, *others = read_pages(path, 2)
        if others:
            raise LandmarkError(f"{path.name} has several pages, where a slice has one")
        return first.size, first.bits


def _pixels(path: Path) -> Array:
    with _reader_of(path) as reader:
        image = reader.Execute()
    values = sitk.GetArrayFromImage(image)
    return values[0] if image.GetDimension() > 2 else values


def _whole(path: Path, count: int) -> Iterator[Array]:
    with _reader_of(path) as reader:
        image = reader.Execute()
    if image.GetDepth() != count:
        raise LandmarkError(f"the file {_DAMAGED}")
    yield from map(np.array, sitk.GetArrayViewFromImage(image))


def _pages_in_slabs(path: Path, page: Page, count: int) -> Iterator[Array]:
    """ITK reads a whole TIFF for any part of it, and VTK does not."""
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkIOImage import vtkTIFFReader

    reader, (width, height) = vtkTIFFReader(), page.size
    reader.SetFileName(str(path))
    depth = max(_SLAB_BYTES // page.byte_count, 1)
    for start in range(0, count, depth):
        extent = (0, width - 1, 0, height - 1, start, min(start + depth, count) - 1)
        with failing_if_vtk_complains(f"the file {_DAMAGED}"), quiet_codecs():
            reader.Modified()  # It closes the file after each slab.
            reader.UpdateExtent(extent)
        values = vtk_to_numpy(reader.GetOutput().GetPointData().GetScalars())
        slab = values.reshape(extent[5] - start + 1, height, width, *values.shape[1:])
        yield from map(np.array, slab)


def _unlisted_pages(path: Path, page: Page, count: int) -> Iterator[Array]:
    with path.open("rb") as file:
        file.seek(page.start)
        for _ in range(count):
            values = np.frombuffer(file.read(page.byte_count), f"{page.kind}{page.bits // 8}")
            yield values.reshape(*page.size[::-1], page.samples)
