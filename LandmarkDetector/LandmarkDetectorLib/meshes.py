"""Model nodes as surfaces in their own frame."""

import json
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from landmark_detector import LandmarkError
from landmark_detector.core.errors import naming
from landmark_detector.core.surface import Surface, SurfaceScan
from landmark_detector.io.meshes import surface_of
from landmark_detector.io.point_lists import TO_LPS
from stratified_forest.arrays import Array

_BONE_COLOUR = (0.87, 0.83, 0.74)
_OWN_LOOK = "LandmarkDetector.OwnLook"
_KEPT_SURFACES = 2  # a registration's two
_SIGHT_LINES = 120
_CLEARANCE_RADII = 0.01  # so that a line of sight does not meet the triangle that it starts on
# What counts beside open space: facing the surface squarely, and looking from outside.
_SQUARE_WEIGHT, _OUTSIDE_WEIGHT = 0.15, 0.2


_by_stamp: dict[int, SurfaceScan] = {}


def is_mesh(node: Any) -> bool:
    return node is not None and node.GetClassName() == "vtkMRMLModelNode"


def specimens() -> list[Any]:
    """The meshes that the panels offer. Slicer's slice planes and our own drawings are hidden."""
    nodes = slicer.util.getNodesByClass("vtkMRMLModelNode")
    return [node for node in nodes if is_mesh(node) and not node.GetHideFromEditors()]


def stamp(node: Any) -> int:
    """Changes when the shape does, but not when it is coloured. It is 0 without a surface."""
    data = node.GetMesh()
    if data is None or not data.GetNumberOfPoints():
        return 0
    cells = data.GetPolys() if data.IsA("vtkPolyData") else data.GetCells()
    return int(max(part.GetMTime() for part in (data.GetPoints(), cells) if part))


def scan_of(node: Any) -> SurfaceScan:
    key = stamp(node)
    with naming(node.GetName()):
        _by_stamp[key] = own = _by_stamp.pop(key, None) or SurfaceScan(_surface(node))
    for old in list(_by_stamp)[:-_KEPT_SURFACES]:
        del _by_stamp[old]
    return own


def _surface(node: Any) -> Surface:
    if not stamp(node):
        raise LandmarkError("the mesh has no triangles")
    return surface_of(node.GetMesh(), is_ras=True)


def mapped(surface: Surface, mapping_ras: Any) -> Surface:
    moved = vtk.vtkPoints()
    moved.SetDataTypeToDouble()
    mapping_ras.TransformPoints(_points_ras(surface), moved)
    return Surface.cleaned(vtk_to_numpy(moved.GetData()) * TO_LPS["RAS"], surface.triangles)


def _points_ras(surface: Surface) -> Any:
    points = vtk.vtkPoints()
    points.SetData(numpy_to_vtk(surface.vertices_lps_mm * TO_LPS["RAS"], deep=True))
    return points


def new_node(surface: Surface) -> Any:
    """Not yet in the scene, and not shown, since showing it would make it current."""
    node, data = slicer.vtkMRMLModelNode(), surface.to_vtk()
    data.SetPoints(_points_ras(surface))
    node.SetAndObserveMesh(data)
    display = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLModelDisplayNode")
    display.SetVisibility(False)
    display.SetColor(_BONE_COLOUR)
    display.SetBackfaceColorHSVOffset(0, 0, 0)  # Its triangles may face either way.
    node.SetAndObserveDisplayNodeID(display.GetID())
    return node


def show(node: Any) -> None:
    # Slicer's reader adds a node before it fills it.
    if stamp(node):
        node.CreateDefaultDisplayNodes()
        with slicer.util.NodeModify(display := node.GetDisplayNode()):
            display.SetVisibility(True)
            display.SetVisibility2D(True)


def tint(node: Any, colour: tuple[float, float, float], opacity: float) -> None:
    """Until `restore_look`. Meanwhile dragged points pass through it, to the mesh beneath."""
    display = node.GetDisplayNode()
    if not node.GetAttribute(_OWN_LOOK):
        node.SetAttribute(_OWN_LOOK, json.dumps([display.GetColor(), display.GetOpacity()]))
    node.SetSelectable(False)
    display.SetColor(colour)
    display.SetOpacity(opacity)


def restore_look(node: Any) -> None:
    if look := node.GetAttribute(_OWN_LOOK):
        node.RemoveAttribute(_OWN_LOOK)
        node.SetSelectable(True)
        colour, opacity = json.loads(look)
        node.GetDisplayNode().SetColor(colour)
        node.GetDisplayNode().SetOpacity(opacity)


def open_side(node: Any, position_lps_mm: Array) -> Array:
    """The direction in LPS from which a point on the surface is best seen.

    Normals cannot tell, since they may point inwards, or at another part of the specimen.
    """
    scan = scan_of(node)
    surface, directions = scan.surface, _even_directions(_SIGHT_LINES)
    cell, number = vtk.reference(0), vtk.reference(0.0)
    surface.locator.FindClosestPoint(position_lps_mm, [0.0] * 3, cell, vtk.reference(0), number)
    a, b, c = surface.vertices_lps_mm[surface.triangles[int(cell)]]
    normal, outward = (
        _unit(np.cross(b - a, c - a)),
        _unit(position_lps_mm - surface.own_pose[:3, 3]),
    )
    reach_mm = np.linalg.norm(np.ptp(scan.grid.corners_lps_mm, axis=0))

    def is_open(direction: Array) -> bool:
        start = position_lps_mm + _CLEARANCE_RADII * surface.radius_mm * direction
        end, unused = start + reach_mm * direction, [0.0] * 3
        return not surface.locator.IntersectWithLine(
            start, end, 0.0, number, unused, unused, vtk.reference(0)
        )

    seeing = directions[list(map(is_open, directions))]
    if not len(seeing):
        return outward
    scores = seeing @ (seeing.mean(axis=0) + _OUTSIDE_WEIGHT * outward)
    return np.array(seeing[np.argmax(scores + _SQUARE_WEIGHT * np.abs(seeing @ normal))])


def _even_directions(count: int) -> Array:
    """A Fibonacci lattice on the sphere."""
    heights, turns = 1 - (2 * np.arange(count) + 1) / count, np.pi * (3 - 5**0.5) * np.arange(count)
    widths = np.sqrt(1 - heights**2)
    return np.column_stack([widths * np.cos(turns), widths * np.sin(turns), heights])


def _unit(vector: Array) -> Array:
    return vector / length if (length := np.linalg.norm(vector)) else np.array([0.0, 0.0, 1.0])
