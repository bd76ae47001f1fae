"""Small meshes, written as other programs write them."""

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkFiltersCore import vtkAppendFilter
from vtkmodules.vtkFiltersSources import vtkSphereSource
from vtkmodules.vtkIOGeometry import vtkOBJWriter, vtkSTLWriter
from vtkmodules.vtkIOLegacy import vtkPolyDataWriter, vtkUnstructuredGridWriter
from vtkmodules.vtkIOPLY import vtkPLYWriter
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from landmark_detector.core.surface import Surface

FORMS = [
    *(f"{form}.{suffix}" for suffix in ("ply", "stl", "vtk", "vtp") for form in ("text", "binary")),
    *("text.obj", "text-grid.vtk", "binary-grid.vtk", "text-old.vtk", "binary-old.vtk"),
]


def pebble(seed=0, resolution=12):
    """A closed surface without symmetry, away from the origin."""
    source = vtkSphereSource()
    source.SetThetaResolution(resolution)
    source.SetPhiResolution(resolution)
    source.Update()
    data, rng = source.GetOutput(), np.random.default_rng(seed)
    round_ = 2 * vtk_to_numpy(data.GetPoints().GetData()).astype(float)
    vertices = round_ * (9, 6, 4) + round_**2 @ rng.uniform(-2, 2, (3, 3)) + (30, -20, 10)
    triangles = vtk_to_numpy(data.GetPolys().GetConnectivityArray()).reshape(-1, 3).copy()
    return Surface(vertices.astype(np.float32).astype(float), triangles)


def filtered(algorithm, data):
    algorithm.SetInputData(data)
    algorithm.Update()
    return algorithm.GetOutput()


def write_as(path, data, space=""):
    """In the form that the name says, with the frame where Slicer puts it."""
    suffix, remark = path.suffix.lower(), f"Mrs Smith's skull {space and 'SPACE='}{space}"
    if suffix == ".vtp":
        writer, array = vtkXMLPolyDataWriter(), vtkStringArray()
        array.SetName("SPACE" if space else "Owner")
        array.InsertNextValue(space or remark)
        data.GetFieldData().AddArray(array)
        writer.SetDataMode(writer.Ascii if "text" in path.name else writer.Appended)
    elif suffix == ".obj":
        writer = vtkOBJWriter()
    else:
        if "grid" in path.name:
            writer, data = vtkUnstructuredGridWriter(), filtered(vtkAppendFilter(), data)
        else:
            writer = {".ply": vtkPLYWriter, ".stl": vtkSTLWriter, ".vtk": vtkPolyDataWriter}[
                suffix
            ]()
        if "old" in path.name:
            writer.SetFileVersion(42)
        (writer.AddComment if suffix == ".ply" else writer.SetHeader)(remark)
        (writer.SetFileTypeToASCII if "text" in path.name else writer.SetFileTypeToBinary)()
    writer.SetFileName(str(path))
    writer.SetInputData(data)
    writer.Write()
    if suffix == ".obj":
        path.write_text(f"# {remark}\n{path.read_text()}")
    return path


def corners_of(surface):
    """The same for one surface, however its vertices and triangles are numbered."""
    return np.sort(surface.vertices_lps_mm[surface.triangles].reshape(-1, 3), axis=0)
