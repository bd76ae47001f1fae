"""What a mesh file must pass before VTK, whose readers allocate on a header's word, may see it."""

import mmap
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.surface import MAX_TRIANGLES, check_triangle_count
from landmark_detector.io.atomic import scratch_folder
from landmark_detector.io.ply_layout import PlyLayout
from stratified_forest.arrays import Array

EMPTY = "the mesh is empty, or is not in the format that its name says"
NO_FACES = "the file holds points but no faces, as a point cloud does; make a surface of them first"
DAMAGED = "the mesh is truncated or damaged, or is not in the format that its name says"
MAX_MESH_BYTES = 2**31
_MAX_VERTICES = 3 * MAX_TRIANGLES
_VTK_COUNTS = re.compile(
    rb"(?<=\n)(POINTS|VERTICES|LINES|POLYGONS|TRIANGLE_STRIPS|CELLS|CELL_TYPES)"
    rb" +(-?\d+) *(-?\d+)?.*\n?"
)
_NOT_FINITE = re.compile(rb"(?i)\b(nan(\(ind\))?|inf)(?=\s)")
_FAR_OFF = 1e30
_STL_FACET = np.dtype([("numbers", "<f4", 12), ("attribute", "<u2")])
_WORD = re.compile(rb"[A-Za-z]")
_VTP_COUNTS = re.compile(rb'NumberOf(Points|Verts|Lines|Strips|Polys|Tuples)=" *(-?\d+)')
_STL_HEADER_BYTES, _STL_TRIANGLE_BYTES = 84, 50


@contextmanager
def fit_for_vtk(path: Path) -> Iterator[Path]:
    """The file, or a copy with far-off numbers in place of those that are not finite.

    VTK refuses a whole binary STL, or a whole legacy text file, for one such number.
    """
    if path.stat().st_size > MAX_MESH_BYTES:
        raise LandmarkError(f"the mesh is larger than {MAX_MESH_BYTES >> 30} GiB; decimate it")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        try:
            mended = _CHECKS[path.suffix.lower()](content)
        except (ValueError, LookupError):
            raise LandmarkError(DAMAGED) from None
    if mended is None:
        yield path
        return
    with scratch_folder(Path(tempfile.gettempdir()), 0o700) as folder:
        (copy := folder / f"mesh{path.suffix}").write_bytes(mended)
        yield copy


def _require(is_sound: object) -> None:
    if not is_sound:
        raise LandmarkError(DAMAGED)


def _check_counts(vertices: int, faces: int) -> None:
    check_triangle_count(faces)
    if vertices > _MAX_VERTICES:
        raise LandmarkError(f"the mesh has more than {_MAX_VERTICES:,} vertices; decimate it")


def _check_ply(content: mmap.mmap) -> None:
    layout = PlyLayout.of(content)
    _check_counts(layout.count(b"vertex"), layout.count(b"face"))
    if not layout.count(b"face"):
        raise LandmarkError(NO_FACES if layout.count(b"vertex") else EMPTY)
    layout.check_body(content)


def _check_stl(content: mmap.mmap) -> bytes | None:
    if content[:256].lstrip().lower().startswith(b"solid") and b"\0" not in content[:256]:
        _require(b"endsolid" in content[-1024:].lower())
        return None
    _require(len(content) >= _STL_HEADER_BYTES)
    count = int.from_bytes(content[_STL_HEADER_BYTES - 4 : _STL_HEADER_BYTES], "little")
    held = (len(content) - _STL_HEADER_BYTES) // _STL_TRIANGLE_BYTES
    _require(count <= held)
    check_triangle_count(held)
    _require(held < 10 or any(content[-10 * _STL_TRIANGLE_BYTES :]))  # as a broken copy leaves it
    end = _STL_HEADER_BYTES + held * _STL_TRIANGLE_BYTES
    facets = np.frombuffer(bytearray(content[_STL_HEADER_BYTES:end]), _STL_FACET)
    if (is_finite := np.isfinite(facets["numbers"])).all():
        return None
    facets["numbers"][~is_finite] = _FAR_OFF
    return content[:_STL_HEADER_BYTES] + facets.tobytes()


def _check_obj(content: mmap.mmap) -> None:
    _require(content.find(b"\0") < 0)
    blocks = (content[start : start + 2**24] for start in range(0, len(content), 2**24))
    check_triangle_count(sum(block.count(b"\nf ") for block in blocks))


def _check_vtk(content: mmap.mmap) -> bytes | None:
    version = re.match(rb"# vtk DataFile Version +(\d+)\.\d", content[:64])
    if not version:
        raise LandmarkError(DAMAGED)
    if re.search(rb"(?i)\ndataset\s+(structured|rectilinear)_", content[:1024]):
        raise LandmarkError("the file is a VTK volume; open it in Slicer and save it as .nrrd")
    is_binary = re.search(rb"(?i)\n *binary\s", content[:512])
    for found in list(_VTK_COUNTS.finditer(content)):
        (name, *numbers), start = found.groups(), found.end()
        count, size = (int(number or 0) for number in numbers)
        _check_counts(count * (name == b"POINTS"), count * (name == b"POLYGONS") - 1)
        _require(0 <= count <= len(content) and 0 <= size <= len(content))
        if size and int(version[1]) < 5:
            if is_binary:
                _require(start + 4 * size <= len(content))
                cells = np.frombuffer(content[start : start + 4 * size], ">i4")
            else:
                end = _WORD.search(content, start)
                cells = np.fromstring(content[start : end.start() if end else None], int, sep=" ")
            _check_cell_lengths(cells, count, size)
    if is_binary or not _NOT_FINITE.search(content):
        return None
    return _NOT_FINITE.sub(b"%g" % _FAR_OFF, content)


def _check_cell_lengths(cells: Array, count: int, size: int) -> None:
    """Before version 5 each cell starts with its length, and VTK follows a wrong one anywhere."""
    _require(len(cells) == size)
    if size == count * (int(cells[0]) + 1) and np.all(cells[:: cells[0] + 1] == cells[0]):
        return
    place = 0
    for _ in range(count):
        _require(place < size and cells[place] >= 0)
        place += 1 + int(cells[place])
    _require(place == size)


def _check_vtp(content: mmap.mmap) -> None:
    _require(b"</VTKFile>" in content[-1024:])
    end = content.find(b"<AppendedData")
    counts = _VTP_COUNTS.findall(content, 0, end if end > 0 else len(content))
    totals = [sum(int(n) for own, n in counts if own == name) for name in (b"Points", b"Polys")]
    _check_counts(*totals)
    _require(all(0 <= int(n) <= _MAX_VERTICES for _, n in counts))


_CHECKS: dict[str, Callable[[mmap.mmap], bytes | None]] = {
    ".ply": _check_ply,
    ".stl": _check_stl,
    ".obj": _check_obj,
    ".vtk": _check_vtk,
    ".vtp": _check_vtp,
}
