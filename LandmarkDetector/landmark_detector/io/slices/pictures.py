"""The slices in picture files, one at a time, once their headers have been checked."""

import math
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.scan import MAX_PIXELS
from landmark_detector.io.atomic import scratch_folder
from landmark_detector.io.picture_files import DAMAGED, grey_pixels, picture_header
from landmark_detector.io.slices.tiff_pages import Page, read_pages
from stratified_forest.arrays import Array

MAX_SLICES, MAX_STACK_VOXELS = 20_000, 4096**3


@dataclass(frozen=True, eq=False)
class Slices:
    size: tuple[int, int, int]
    values: Iterator[Array]
    """Each slice as [row, column]. It is read when it is reached."""


def slices_of_files(paths: Sequence[Path]) -> Slices:
    _check_size((1, 1, len(paths)))
    headers = [picture_header(paths[0], paths[0].name)]
    _check_size(size := (*headers[0][0], len(paths)))
    headers += (picture_header(path, path.name) for path in paths[1:])
    _require_alike(headers, [path.name for path in paths])
    return Slices(size, (grey_pixels(path, path.name) for path in paths))


def slices_of_tiff(path: Path) -> Slices:
    pages = read_pages(path, MAX_SLICES + 1)
    first, count = pages[0], max(len(pages), pages[0].imagej.get("images", 0))
    _check_size(size := (*first.size, count))
    axes = [first.imagej.get(name, 1) for name in ("channels", "slices", "frames")]
    if axes[0] > 1 or min(axes[1:]) > 1:
        raise LandmarkError("the stack has several channels or time points; save one of them")
    names = [f"page {number}" for number in range(1, count + 1)]
    if count > len(pages):
        # Past 4 GB, ImageJ lists one page and writes the others straight after it.
        if len(pages) > 1 or not first.following(count - 1).lies_within(path.stat().st_size):
            raise LandmarkError(f"the file {DAMAGED}")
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


def _pixels_of_pages(path: Path, pages: Sequence[Page], names: Sequence[str]) -> Iterator[Array]:
    with path.open("rb") as file, scratch_folder(Path(tempfile.gettempdir()), 0o700) as folder:
        for page, name in zip(pages, names, strict=True):
            (single := folder / "page.tif").write_bytes(page.as_file(file))
            yield grey_pixels(single, name)
            single.unlink()
