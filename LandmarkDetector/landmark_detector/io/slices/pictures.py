"""The slices in picture files, one at a time, once their headers have been checked."""

import math
import os
import struct
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk

from landmark_detector.core.errors import LandmarkError
from landmark_detector.io.atomic import scratch_folder
from landmark_detector.io.native_logs import quiet_codecs
from landmark_detector.io.slices.tiff_pages import Page, read_pages
from stratified_forest.arrays import Array

MAX_SLICES, MAX_PIXELS, MAX_STACK_VOXELS = 20_000, 8192**2, 4096**3
ONE_SLICE = "the picture is 2D; for a stack of slices, give their folder"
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
    return Slices(size, (_pixels(path, path.name) for path in paths))


def slices_of_tiff(path: Path) -> Slices:
    pages = read_pages(path, MAX_SLICES + 1)
    first, count = pages[0], max(len(pages), pages[0].imagej.get("images", 0))
    if count == 1:
        raise LandmarkError(ONE_SLICE)
    _check_size(size := (*first.size, count))
    axes = [first.imagej.get(name, 1) for name in ("channels", "slices", "frames")]
    if axes[0] > 1 or min(axes[1:]) > 1:
        raise LandmarkError("the stack has several channels or time points; save one of them")
    names = [f"page {number}" for number in range(1, count + 1)]
    if count > len(pages):
        # Past 4 GB, ImageJ lists one page and writes the others straight after it.
        if len(pages) > 1 or not first.following(count - 1).lies_within(path.stat().st_size):
            raise LandmarkError(f"the file {_DAMAGED}")
        pages = [first.following(number) for number in range(count)]
    _require_alike([(page.size, page.bits) for page in pages], names)
    return Slices(size, _pixels_of_pages(path, pages, names))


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
def _reader_of(path: Path, name: str) -> Iterator[sitk.ImageFileReader]:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(_IMAGE_IO.get(path.suffix.lower(), "TIFFImageIO"))
    try:
        # SimpleITK aborts the process on a name that is not valid Unicode.
        reader.SetFileName(str(path).encode().decode())
        with quiet_codecs():
            yield reader
    except PermissionError:
        raise LandmarkError(f"no permission to read {name}") from None
    except (RuntimeError, OSError, ValueError, struct.error) as error:
        raise LandmarkError(f"{name} {_DAMAGED}") from error


def _header(path: Path) -> tuple[tuple[int, int], int]:
    """Its size and its bits per value, if the file is whole."""
    with _reader_of(path, path.name) as reader, path.open("rb") as file:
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


def _pixels(path: Path, name: str) -> Array:
    with _reader_of(path, name) as reader:
        image = reader.Execute()
    values = sitk.GetArrayFromImage(image)
    return values[0] if image.GetDimension() > 2 else values


def _pixels_of_pages(path: Path, pages: Sequence[Page], names: Sequence[str]) -> Iterator[Array]:
    with path.open("rb") as file, scratch_folder(Path(tempfile.gettempdir()), 0o700) as folder:
        for page, name in zip(pages, names, strict=True):
            (single := folder / "page.tif").write_bytes(page.as_file(file))
            yield _pixels(single, name)
            single.unlink()
