"""The pages of a TIFF file.

ITK takes a file that ends early for a shorter stack, trusts all pages to be like the first, and
sees only one page of ImageJ's largest files. So the list of pages is checked here first.
"""

import mmap
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from stratified_forest.arrays import Array

TIFF_SUFFIXES = (".tif", ".tiff")
# The numbers of TIFF 6.0's tags.
_SUBFILE, _WIDTH, _HEIGHT, _BITS, _COMPRESSION, _DESCRIPTION = 254, 256, 257, 258, 259, 270
_STRIPS, _SAMPLES, _STRIP_BYTES, _TILES, _TILE_BYTES, _FORMAT = 273, 277, 279, 324, 325, 339
_TYPES = {1: "u1", 2: "u1", 3: "u2", 4: "u4", 16: "u8"}
_PREVIEW_OR_MASK = 0b101
_CODES = {42: ("H", "I"), 43: ("Q", "Q")}  # of a count and an offset, in TIFF and in BigTIFF
_KINDS = {1: "u", 2: "i", 3: "f"}


@dataclass(frozen=True)
class Page:
    size: tuple[int, int]
    bits: int
    samples: int
    kind: str
    """Its byte order and kind of number, as NumPy writes them."""
    start: int
    """Where its pixels begin."""
    is_compressed: bool
    imagej: dict[str, int]
    """What ImageJ counts in the file: images, channels, slices and frames."""

    @property
    def byte_count(self) -> int:
        return self.size[0] * self.size[1] * self.samples * self.bits // 8


def read_pages(path: Path, most: int) -> list[Page]:
    """Up to so many, without previews. A damaged file raises ValueError."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        try:
            pages = list(islice(_pages(content), most))
        except (struct.error, LookupError, OverflowError) as error:
            raise ValueError from error
    if not pages:
        raise ValueError
    return pages


def has_several_pages(path: Path) -> bool:
    """A damaged file counts if its first page is whole and promises another."""
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return False
    first = None
    try:
        [first] = read_pages(path, 1)
        return first.imagej.get("images", 1) > 1 or len(read_pages(path, 2)) > 1
    except (OSError, ValueError):
        return first is not None


def _pages(content: mmap.mmap) -> Iterator[Page]:
    order = {b"II": "<", b"MM": ">"}[content[:2]]
    count_code, word = _CODES[struct.unpack_from(order + "H", content, 2)[0]]
    word_bytes, seen = struct.calcsize(order + word), set()
    entry = struct.Struct(f"{order}HH{word}{word_bytes}s")

    def values(kind: int, count: int, field: bytes) -> Array:
        dtype = np.dtype(order + _TYPES[kind])
        if (length := count * dtype.itemsize) > word_bytes:
            [start] = struct.unpack(order + word, field)
            field = content[start : start + length]
        return np.frombuffer(field, dtype, count)

    [offset] = struct.unpack_from(order + word, content, word_bytes)
    while offset:
        if offset in seen:
            raise ValueError
        seen.add(offset)
        [count] = struct.unpack_from(order + count_code, content, offset)
        first = offset + struct.calcsize(order + count_code)
        end = first + count * entry.size
        [offset] = struct.unpack_from(order + word, content, end)
        tags = {
            tag: values(kind, length, field)
            for tag, kind, length, field in entry.iter_unpack(content[first:end])
            if kind in _TYPES and tag <= _FORMAT
        }
        if not _number(tags, _SUBFILE, 0) & _PREVIEW_OR_MASK:
            yield _page(tags, order, len(content))


def _number(tags: dict[int, Array], tag: int, default: int) -> int:
    return int(tags[tag][0]) if tag in tags else default


def _page(tags: dict[int, Array], order: str, file_bytes: int) -> Page:
    starts, lengths = (_TILES, _TILE_BYTES) if _TILES in tags else (_STRIPS, _STRIP_BYTES)
    if (tags[starts].astype(float) + tags.get(lengths, 0)).max() > file_bytes:
        raise ValueError
    description = tags[_DESCRIPTION].tobytes() if _DESCRIPTION in tags else b""
    counts = re.findall(rb"(?m)^(images|channels|slices|frames)=(\d+)", description)
    return Page(
        (int(tags[_WIDTH][0]), int(tags[_HEIGHT][0])),
        _number(tags, _BITS, 1),
        _number(tags, _SAMPLES, 1),
        order + _KINDS.get(_number(tags, _FORMAT, 1), "u"),
        int(tags[starts][0]),
        _number(tags, _COMPRESSION, 1) != 1,
        {name.decode(): int(n) for name, n in counts if description.startswith(b"ImageJ=")},
    )
