"""The pages of a TIFF file, each as a file of its own for ITK to decode.

ITK reads all pages to give one, takes a file that ends early for a shorter stack, trusts all pages
to be like the first, and sees only one page of ImageJ's largest files.
"""

import mmap
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from stratified_forest.arrays import Array

TIFF_SUFFIXES = (".tif", ".tiff")
# The numbers of TIFF 6.0's tags.
_SUBFILE, _WIDTH, _HEIGHT, _BITS, _DESCRIPTION, _SAMPLES = 254, 256, 257, 258, 270, 277
_STRIPS, _TILES = (273, 279), (324, 325)  # Where each piece of a page starts, and its length.
_FOR_DECODING = {_WIDTH, _HEIGHT, _BITS, _SAMPLES, *_STRIPS, *_TILES}
_FOR_DECODING |= {259, 262, 266, 274, 278, 284, 317, 320, 322, 323, 338, 339, 347, 530}
_TYPES = {1: "u1", 2: "u1", 3: "u2", 4: "u4", 7: "u1", 16: "u8"}
_WRITTEN_TYPES = {1: 7, 2: 3, 4: 4, 8: 16}  # by their bytes
_CODES = {42: ("H", "I"), 43: ("Q", "Q")}  # of a count and an offset, in TIFF and in BigTIFF
_PREVIEW_OR_MASK = 0b101


@dataclass(frozen=True, eq=False)
class Page:
    order: str
    """Of its bytes, as NumPy writes it."""
    tags: dict[int, Array]

    def _number(self, tag: int, default: int) -> int:
        return int(self.tags[tag][0]) if tag in self.tags else default

    @property
    def size(self) -> tuple[int, int]:
        return self._number(_WIDTH, 0), self._number(_HEIGHT, 0)

    @property
    def bits(self) -> int:
        return self._number(_BITS, 1)

    @property
    def is_preview(self) -> bool:
        return bool(self._number(_SUBFILE, 0) & _PREVIEW_OR_MASK)

    @property
    def imagej(self) -> dict[str, int]:
        """What ImageJ counts in the file: images, channels, slices and frames."""
        text = self.tags[_DESCRIPTION].tobytes() if _DESCRIPTION in self.tags else b""
        counts = re.findall(rb"(?m)^(images|channels|slices|frames)=(\d+)", text)
        return {name.decode(): int(n) for name, n in counts if text.startswith(b"ImageJ=")}

    @property
    def _piece_tags(self) -> tuple[int, int]:
        return _TILES if _TILES[0] in self.tags else _STRIPS

    @property
    def _pieces(self) -> tuple[Array, Array]:
        starts, lengths = (self.tags[tag].astype(np.uint64) for tag in self._piece_tags)
        return starts, lengths

    def lies_within(self, file_bytes: int) -> bool:
        starts, lengths = (own.astype(float) for own in self._pieces)
        return bool(max((starts + lengths).max(), lengths.sum()) <= file_bytes and min(self.size))

    def following(self, count: int) -> "Page":
        """A later page that is not listed, and is stored straight after this one."""
        starts, lengths = self._pieces
        return Page(self.order, self.tags | {self._piece_tags[0]: starts + count * lengths.sum()})

    def as_file(self, source: BinaryIO) -> bytes:
        """A BigTIFF of this page alone: its header, its pixels, its long tags, and its list."""
        content, (starts, lengths) = bytearray(16), self._pieces
        for start, length in zip(starts.tolist(), lengths.tolist(), strict=True):
            source.seek(start)
            content += source.read(length)
        tags = self.tags | {self._piece_tags[0]: 16 + np.cumsum(lengths) - lengths}
        entries = []
        for tag in sorted(tags.keys() & _FOR_DECODING):
            field = tags[tag].astype(f"{self.order}u{tags[tag].itemsize}").tobytes()
            if len(field) > 8:
                content += field
                field = struct.pack(f"{self.order}Q", len(content) - len(field))
            kind = _WRITTEN_TYPES[tags[tag].itemsize]
            entries.append(struct.pack(f"{self.order}HHQ8s", tag, kind, len(tags[tag]), field))
        mark = b"II" if self.order == "<" else b"MM"
        content[:16] = struct.pack(f"{self.order}2sHHHQ", mark, 43, 8, 0, len(content))
        return b"".join([content, struct.pack(f"{self.order}Q", len(entries)), *entries, bytes(8)])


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
            if kind in _TYPES and length and tag in (*_FOR_DECODING, _SUBFILE, _DESCRIPTION)
        }
        if not (page := Page(order, tags)).is_preview:
            if not page.lies_within(len(content)):
                raise ValueError
            yield page
