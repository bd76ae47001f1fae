"""Whether a PLY file holds what its header lists. VTK's reader crashes on one that does not."""

import mmap
import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

_SIZES = {
    **dict.fromkeys((b"char", b"uchar", b"int8", b"uint8"), 1),
    **dict.fromkeys((b"short", b"ushort", b"int16", b"uint16"), 2),
    **dict.fromkeys((b"int", b"uint", b"int32", b"uint32", b"float", b"float32"), 4),
    **dict.fromkeys((b"double", b"float64"), 8),
}
_ORDERS = {b"ascii": "", b"binary_little_endian": "<", b"binary_big_endian": ">"}
_CORNERS = (b"vertex_indices", b"vertex_index")
_LONGEST_HEADER, _MOST_CORNERS, _MOST_PADDING, _RUN = 2**20, 255, 64, 256


@dataclass(frozen=True)
class Element:
    count: int
    properties: dict[bytes, tuple[int, int]]
    """By name, the bytes of a list's length, or 0 for a single value, and the bytes of a value."""


@dataclass(frozen=True)
class PlyLayout:
    """Its functions raise ValueError or LookupError for a damaged file."""

    order: str
    """Of the bytes, as NumPy writes it. Empty for text."""
    elements: dict[bytes, Element]
    start: int

    @classmethod
    def of(cls, content: mmap.mmap) -> "PlyLayout":
        header = re.match(
            rb"(?s)ply\s+format (\S+) .*?\n(.*?)end_header *\r?\n", content[:_LONGEST_HEADER]
        )
        if not header:
            raise ValueError
        elements: dict[bytes, Element] = {}
        properties: dict[bytes, tuple[int, int]] = {}
        for line in header[2].split(b"\n"):
            match line.split():
                case [b"element", name, count] if count.isdigit() and name not in elements:
                    elements[name] = Element(int(count), properties := {})
                case [b"property", b"list", length, value, name] if elements:
                    properties[name] = _SIZES[length], _SIZES[value]
                case [b"property", value, name] if elements:
                    properties[name] = 0, _SIZES[value]
                case [b"comment" | b"obj_info", *_] | []:
                    pass
                case _:
                    raise ValueError
        return cls(_ORDERS[header[1]], elements, header.end())

    def count(self, name: bytes) -> int:
        return self.elements[name].count if name in self.elements else 0

    def check_body(self, content: mmap.mmap) -> None:
        vertex, face = (self.elements[name].properties for name in (b"vertex", b"face"))
        corners = face.get(_CORNERS[0]) or face[_CORNERS[1]]
        _require(corners[0] and not any(vertex[axis][0] for axis in (b"x", b"y", b"z")))
        _require(sum(element.count for element in self.elements.values()) <= len(content))
        content.seek(self.start)
        for element in self.elements.values():
            (self._pass_binary if self.order else self._pass_text)(content, element)
        _require(len(content) - content.tell() < _MOST_PADDING)
        _require(not content.read().strip(b"\0\x1a \t\r\n"))

    def _pass_binary(self, content: mmap.mmap, element: Element) -> None:
        left, vertices = element.count, self.count(b"vertex")
        order: Literal["little", "big"] = "little" if self.order == "<" else "big"
        while left:
            start, lengths, corners = content.tell(), list[int](), []
            for name, (length_bytes, value_bytes) in element.properties.items():
                place, length = content.tell() - start, 1
                if length_bytes:
                    lengths += range(place, place := place + length_bytes)
                    length = int.from_bytes(content.read(length_bytes), order)
                    _require(length <= _MOST_CORNERS)
                    if name in _CORNERS:
                        corners.append((place, length * value_bytes, f"{self.order}u{value_bytes}"))
                content.seek(start + place + length * value_bytes)
            # Rows come in runs of one length, and nearly always in a single run.
            size = content.tell() - start
            _require(size)
            count = min(
                left, _RUN if left < element.count else left, (len(content) - start) // size
            )
            rows = np.frombuffer(content[start : start + size * count], np.uint8).reshape(-1, size)
            differs = (rows[:, lengths] != rows[0, lengths]).any(axis=1)
            rows = rows[: differs.argmax() or count]
            for place, span, kind in corners:
                _require(rows[:, place : place + span].copy().view(kind).max(initial=0) < vertices)
            content.seek(start + rows.size)
            left -= len(rows)

    def _pass_text(self, content: mmap.mmap, element: Element) -> None:
        kinds = [(own[0], name in _CORNERS) for name, own in element.properties.items()]
        vertices = self.count(b"vertex")
        for _ in range(element.count):
            words, used = content.readline().split(), 0
            for is_list, is_corners in kinds:
                length = int(words[used]) if is_list else 0
                _require(0 <= length <= _MOST_CORNERS)
                used += 1 + length
                if is_corners:
                    _require(all(0 <= int(n) < vertices for n in words[used - length : used]))
            _require(used == len(words))


def _require(is_sound: object) -> None:
    if not is_sound:
        raise ValueError
