"""The evidence in the views: one map over the scan, and the landmark graph in 3D."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer
import vtk

from landmark_detector import Landmark, Result
from LandmarkDetectorLib import layers, scan_nodes
from LandmarkDetectorLib.spaces import PatientSpace

# From violet through red to pale yellow, so that low values are no shade of grey.
_COLOUR_STOPS = np.array([(0.3, 0.1, 0.7), (0.8, 0.15, 0.5), (1.0, 0.45, 0.1), (1.0, 1.0, 0.6)])


def _map_node() -> Any:
    return scan_nodes.find_derived("vtkMRMLScalarVolumeNode", "map")


def _graph_node() -> Any:
    return scan_nodes.find_derived("vtkMRMLModelNode", "graph")


def show_map(volume: Any, result: Result, kind: str, label: str | None, title: str) -> None:
    values, grid = sitk.GetArrayFromImage(result.map(kind, label)), result.scan.stored_grid
    node = scan_nodes.derived_node(
        "vtkMRMLScalarVolumeNode",
        "map",
        "Landmark map",
        lambda node: scan_nodes.fill_volume(node, values, grid.index_to_lps),
    )
    display = node.GetDisplayNode()
    display.SetAndObserveColorNodeID(_colours().GetID())
    display.AutoWindowLevelOff()
    display.SetWindowLevelMinMax(0, 1)
    follow(volume)
    layers.overlay(node, volume)
    node.SetName(title)  # The views name their layers.
    _show_legend(node)


def _show_legend(node: Any) -> None:
    """In a corner of the red view. It appears only if the map is in that view by now."""
    legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(node)
    with slicer.util.NodeModify(legend):
        legend.SetSaveWithScene(False)
        legend.SetDisplayableOnlyInView("vtkMRMLSliceNodeRed")
        legend.SetOrientation(legend.Horizontal)
        legend.SetSize(0.08, 0.28)
        legend.SetPosition(0.95, 0.02)
        legend.SetTitleText("")
        legend.SetNumberOfLabels(2)
        legend.SetLabelFormat("%.0f")
        legend.SetVisibility(True)
        legend.Modified()


def has_map() -> bool:
    return _map_node() is not None


def style_map(opacity: float, threshold: float) -> None:
    if node := _map_node():
        node.GetDisplayNode().SetThreshold(threshold, 2)
        node.GetDisplayNode().ApplyThresholdOn()
        for layer in layers.showing(node):
            layer.SetForegroundOpacity(opacity)


def hide_map() -> None:
    if node := _map_node():
        slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(node).SetVisibility(False)
        for layer in layers.showing(node):
            layer.SetForegroundVolumeID(None)


def show_graph(
    volume: Any, landmarks: Sequence[Landmark], edges: Sequence[tuple[str, str]]
) -> None:
    placed = [p for p in PatientSpace(volume).from_own(landmarks) if p.position_lps_mm]
    numbers = {point.label: number for number, point in enumerate(placed)}
    points, lines, data = vtk.vtkPoints(), vtk.vtkCellArray(), vtk.vtkPolyData()
    for point in placed:
        points.InsertNextPoint(scan_nodes.other_frame(point.position_lps_mm))
    for edge in edges:
        if set(edge) <= numbers.keys():
            lines.InsertNextCell(2, [numbers[label] for label in edge])
    data.SetPoints(points)
    data.SetLines(lines)
    node = scan_nodes.derived_node(
        "vtkMRMLModelNode", "graph", "Landmark graph", lambda node: node.SetAndObserveMesh(data)
    )
    node.GetDisplayNode().SetColor(1, 1, 1)
    node.GetDisplayNode().SetLineWidth(3)
    node.GetDisplayNode().SetLighting(False)
    node.GetDisplayNode().SetVisibility(True)
    _fade_slices(0.55)
    follow(volume)


def hide_graph() -> None:
    if (node := _graph_node()) and node.GetDisplayVisibility():
        node.GetDisplayNode().SetVisibility(False)
        _fade_slices(1)


def _fade_slices(opacity: float) -> None:
    """In the 3D view, where they would hide most of the graph."""
    for logic in slicer.app.applicationLogic().GetSliceLogics() or ():
        if display := logic.GetSliceModelDisplayNode():
            display.SetOpacity(opacity)


def follow(volume: Any) -> None:
    """Keep the overlays where the scan is."""
    for node in filter(None, (_map_node(), _graph_node())):
        PatientSpace(volume).hold(node)


def _colours() -> Any:
    table = scan_nodes.derived_node("vtkMRMLColorTableNode", "colours", "Landmark map colours")
    table.SetTypeToUser()
    table.SetNumberOfColors(256)
    shares, stops = np.linspace(0, 1, 256), np.linspace(0, 1, len(_COLOUR_STOPS))
    with slicer.util.NodeModify(table):
        for number, rgb in enumerate(
            np.transpose([np.interp(shares, stops, c) for c in _COLOUR_STOPS.T])
        ):
            table.SetColor(number, *rgb, 1.0)
    table.GetLookupTable().SetRange(0, 255)
    return table
