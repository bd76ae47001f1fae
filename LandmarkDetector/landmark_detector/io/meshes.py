"""Reading and writing surface meshes through VTK, in the frame that Slicer takes for each."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.landmark import Status
from landmark_detector.core.surface import Surface, check_triangle_count
from landmark_detector.io.mesh_checks import DAMAGED, EMPTY, NO_FACES, fit_for_vtk
from landmark_detector.io.native_logs import failing_if_vtk_complains
from landmark_detector.io.point_lists import TO_LPS
from landmark_detector.io.statuses import status_line

_WRITER = "LandmarkDetector"


def read_mesh(path: Path) -> Surface:
    """A mesh that states no frame is in LPS, as it is in Slicer."""
    suffix = path.suffix.lower()
    with fit_for_vtk(path) as checked, failing_if_vtk_complains(DAMAGED):
        data, remarks = _READERS[suffix](str(checked))
    frames = (f for remark in remarks for f in ("RAS", "LPS") if f"SPACE={f}" in (remark or ""))
    return surface_of(data, is_ras=next(frames, "LPS") == "RAS")


def surface_of(data: Any, *, is_ras: bool) -> Surface:
    """Of a vtkPolyData, or the boundary of a vtkUnstructuredGrid."""
    from vtkmodules.util.numpy_support import vtk_to_numpy

    count = data.GetNumberOfPoints()
    if not count:
        raise LandmarkError(EMPTY)
    if not data.IsA("vtkPolyData"):
        from vtkmodules.vtkFiltersGeometry import vtkDataSetSurfaceFilter

        _check_cells(data.GetCells(), count)
        _check_cell_types(data)
        with failing_if_vtk_complains(DAMAGED):
            data = _filtered(vtkDataSetSurfaceFilter(), data)
    if not data.GetNumberOfPolys() + data.GetNumberOfStrips():
        raise LandmarkError(NO_FACES)
    faces = (data.GetPolys(), data.GetStrips())
    for cells in faces:
        _check_cells(cells, data.GetNumberOfPoints())
    check_triangle_count(
        sum(cells.GetNumberOfConnectivityIds() - 2 * cells.GetNumberOfCells() for cells in faces)
    )
    if data.GetNumberOfStrips() or data.GetPolys().IsHomogeneous() != 3:
        from vtkmodules.vtkFiltersCore import vtkTriangleFilter

        bare = data.NewInstance()
        bare.SetPoints(data.GetPoints())
        bare.SetPolys(faces[0])
        bare.SetStrips(faces[1])
        with failing_if_vtk_complains(DAMAGED):
            data = _filtered(vtkTriangleFilter(), bare)
    with np.errstate(invalid="ignore"):
        vertices = vtk_to_numpy(data.GetPoints().GetData()) * (TO_LPS["RAS"] if is_ras else 1)
    triangles = vtk_to_numpy(data.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    return replace(Surface.cleaned(vertices, triangles), is_stored_in_ras=is_ras)


def write_mesh(surface: Surface, path: Path, status: Status | None = None) -> None:
    """In the format that the suffix names, marked as LPS in the way that Slicer reads."""
    from vtkmodules.vtkCommonCore import vtkStringArray
    from vtkmodules.vtkIOGeometry import vtkSTLWriter
    from vtkmodules.vtkIOLegacy import vtkPolyDataWriter
    from vtkmodules.vtkIOPLY import vtkPLYWriter
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    check_mesh_name(path)
    data, suffix = surface.to_vtk(), path.suffix.lower()
    remark = status_line(status) if status else _WRITER
    if suffix == ".vtp":
        writer = vtkXMLPolyDataWriter()
        for name, text in (("SPACE", "LPS"), (_WRITER, remark)):
            array = vtkStringArray()
            array.SetName(name)
            array.InsertNextValue(text)
            data.GetFieldData().AddArray(array)
    elif suffix == ".ply":
        writer = vtkPLYWriter()
        writer.AddComment("SPACE=LPS")
        writer.AddComment(remark)
    else:
        writer = vtkSTLWriter() if suffix == ".stl" else vtkPolyDataWriter()
        writer.SetHeader(f"SPACE=LPS {remark}")
        writer.SetFileTypeToBinary()
    writer.SetFileName(str(path))
    writer.SetInputData(data)
    failure = "the mesh could not be written; the disk may be full"
    with failing_if_vtk_complains(failure):
        writer.Write()
    try:
        read_mesh(path)  # Not all of VTK's writers report a full disk.
    except LandmarkError:
        raise LandmarkError(failure) from None


def check_mesh_name(path: Path) -> None:
    if path.suffix.lower() not in WRITTEN_MESH_SUFFIXES:
        suffixes = ", ".join(WRITTEN_MESH_SUFFIXES)
        raise LandmarkError(f"{path.name}: a mesh's name must end in {suffixes}")


def is_written_here(path: Path) -> bool:
    """Whether `write_mesh` made this file, which then holds nothing but the surface."""
    with path.open("rb") as file:
        return _WRITER.encode() in file.read(1024)


def is_mesh(path: Path) -> bool:
    """By its name. Only a .vtk file, which may hold a volume, is looked into."""
    if path.suffix.lower() != ".vtk" or not os.access(path, os.R_OK):
        return path.suffix.lower() in MESH_SUFFIXES
    with path.open("rb") as file:
        return bool(re.search(rb"(?i)dataset\s+(polydata|unstructured_grid)", file.read(1024)))


def _check_cells(cells: Any, vertex_count: int) -> None:
    """VTK's filters index with these numbers unchecked."""
    from vtkmodules.util.numpy_support import vtk_to_numpy

    if cells is None or not cells.GetNumberOfCells():
        return
    corners = vtk_to_numpy(cells.GetConnectivityArray())
    if not cells.IsValid() or np.any(corners < 0) or np.any(corners >= vertex_count):
        raise LandmarkError("the mesh is damaged: a face names a vertex that it lacks")


def _check_cell_types(grid: Any) -> None:
    """The filter takes a cell to have as many corners as its type says."""
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkCommonDataModel import vtkGenericCell

    if not (count := grid.GetNumberOfCells()):
        return
    lengths, cell = np.diff(vtk_to_numpy(grid.GetCells().GetOffsetsArray())), vtkGenericCell()
    types = np.fromiter(map(grid.GetCellType, range(count)), int, count)
    for kind in np.unique(types).tolist():
        with failing_if_vtk_complains(DAMAGED):
            cell.SetCellType(kind)
        # Types such as polygons have no fixed number, and give 0.
        if lengths[types == kind].min() < cell.GetNumberOfPoints():
            raise LandmarkError(DAMAGED)


def _filtered(algorithm: Any, data: Any) -> Any:
    algorithm.SetInputData(data)
    algorithm.Update()
    return algorithm.GetOutput()


def _output(reader: Any, name: str) -> Any:
    reader.SetFileName(name)
    reader.Update()
    return reader.GetOutput()


def _texts(array: Any) -> list[str]:
    # VTK gives bytes for text that is not UTF-8.
    return [str(array.GetValue(n)) for n in range(array.GetNumberOfValues())]


def _read_ply(name: str) -> tuple[Any, Iterable[str]]:
    from vtkmodules.vtkIOPLY import vtkPLYReader

    reader = vtkPLYReader()
    reader.SetDuplicatePointsForFaceTexture(False)
    return _output(reader, name), _texts(reader.GetComments())


def _read_stl(name: str) -> tuple[Any, Iterable[str]]:
    from vtkmodules.vtkIOGeometry import vtkSTLReader

    reader = vtkSTLReader()
    reader.MergingOff()  # Merging fails on corners that are not finite.
    return _output(reader, name), [str(reader.GetHeader())]


def _read_obj(name: str) -> tuple[Any, Iterable[str]]:
    from vtkmodules.vtkIOGeometry import vtkOBJReader

    reader = vtkOBJReader()
    data = _output(reader, name)
    # An OBJ states no counts. Cut short, it ends within a line, with vertices that no face has.
    with Path(name).open("rb") as file:
        file.seek(-1, os.SEEK_END)
        if file.read() not in b"\r\n" and _has_loose_vertices(data):
            raise LandmarkError(DAMAGED)
    return data, [str(reader.GetComment())]


def _has_loose_vertices(data: Any) -> bool:
    from vtkmodules.util.numpy_support import vtk_to_numpy

    used = np.unique(vtk_to_numpy(data.GetPolys().GetConnectivityArray()))
    return bool(0 < len(used) < 0.99 * data.GetNumberOfPoints())


def _read_vtk(name: str) -> tuple[Any, Iterable[str]]:
    from vtkmodules.vtkIOLegacy import vtkPolyDataReader, vtkUnstructuredGridReader

    for reader, kind in (
        (vtkPolyDataReader(), "polydata"),
        (vtkUnstructuredGridReader(), "unstructured_grid"),
    ):
        reader.SetFileName(name)
        if reader.IsFileValid(kind):
            return _output(reader, name), [str(reader.GetHeader())]
    raise LandmarkError(DAMAGED)


def _read_vtp(name: str) -> tuple[Any, Iterable[str]]:
    from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

    data = _output(vtkXMLPolyDataReader(), name)
    space = data.GetFieldData().GetAbstractArray("SPACE")
    stated = _texts(space)[:1] if space and space.IsA("vtkStringArray") else []
    return data, ["SPACE=RAS" for text in stated if "RAS" in text]


_READERS: dict[str, Callable[[str], tuple[Any, Iterable[str]]]] = {
    ".ply": _read_ply,
    ".stl": _read_stl,
    ".obj": _read_obj,
    ".vtk": _read_vtk,
    ".vtp": _read_vtp,
}
"""Each gives the mesh, and the texts in which Slicer looks for its frame."""
MESH_SUFFIXES = tuple(_READERS)
WRITTEN_MESH_SUFFIXES = (".ply", ".stl", ".vtk", ".vtp")
