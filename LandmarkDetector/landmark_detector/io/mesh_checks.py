"""What a mesh file must pass before VTK, whose readers allocate on a header's word, may see it."""

import mmap
import re
from pathlib import Path

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.surface import MAX_TRIANGLES, check_triangle_count

DAMAGED = "the mesh is truncated or damaged, or is not in the format that its name says"
MAX_MESH_BYTES = 2**31
_MAX_VERTICES = 3 * MAX_TRIANGLES
_STL_HEADER_BYTES, _STL_TRIANGLE_BYTES = 84, 50


def check_mesh_file(path: Path) -> None:
    if path.stat().st_size > MAX_MESH_BYTES:
        raise LandmarkError(f"the mesh is larger than {MAX_MESH_BYTES >> 30} GiB; decimate it")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        _CHECKS[path.suffix.lower()](content)


def _require(is_sound: object) -> None:
    if not is_sound:
        raise LandmarkError(DAMAGED)


def _check_counts(vertices: int, faces: int) -> None:
    check_triangle_count(faces)
    if vertices > _MAX_VERTICES:
        raise LandmarkError(f"the mesh has more than {_MAX_VERTICES:,} vertices; decimate it")


def _check_ply(content: mmap.mmap) -> None:
    end = content.find(b"end_header", 0, 2**20)
    _require(content[:3] == b"ply" and end > 0)
    counts = {k: int(n) for k, n in re.findall(rb"(?m)^element\s+(\S+)\s+(-?\d+)", content[:end])}
    _require(min(counts.values(), default=-1) >= 0)
    _require(3 * counts.get(b"vertex", 0) + 4 * counts.get(b"face", 0) <= len(content) - end)
    _check_counts(counts.get(b"vertex", 0), counts.get(b"face", 0))


def _check_stl(content: mmap.mmap) -> None:
    if content[:256].lstrip().lower().startswith(b"solid") and b"\0" not in content[:256]:
        _require(b"endsolid" in content[-1024:].lower())
        return
    _require(len(content) >= _STL_HEADER_BYTES)
    count = int.from_bytes(content[_STL_HEADER_BYTES - 4 : _STL_HEADER_BYTES], "little")
    held = (len(content) - _STL_HEADER_BYTES) // _STL_TRIANGLE_BYTES
    _require(count <= held)
    check_triangle_count(held)


def _check_obj(content: mmap.mmap) -> None:
    _require(content.find(b"\0") < 0)


def _check_vtk(content: mmap.mmap) -> None:
    _require(content[:64].lower().startswith(b"# vtk datafile"))


def _check_vtp(content: mmap.mmap) -> None:
    _require(b"</VTKFile>" in content[-1024:])


_CHECKS = {
    ".ply": _check_ply,
    ".stl": _check_stl,
    ".obj": _check_obj,
    ".vtk": _check_vtk,
    ".vtp": _check_vtp,
}
