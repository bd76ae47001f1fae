"""The evidence in the views: one map over the scan, and the landmark graph in 3D."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer

from landmark_detector import Landmark, Result
from LandmarkDetectorLib import views, volumes

# From violet through red to pale yellow, so that low values are no shade of grey.
_COLOUR_STOPS = np.array([(0.3, 0.1, 0.7), (0.8, 0.15, 0.5), (1.0, 0.45, 0.1), (1.0, 1.0, 0.6)])


def _map_node(create: bool = False) -> Any:
    return volumes.derived_node("vtkMRMLScalarVolumeNode", "map", "Landmark map", create=create)


def _graph_node(create: bool = False) -> Any:
    return volumes.derived_node("vtkMRMLModelNode", "graph", "Landmark graph", create=create)


def show_map(volume: Any, result: Result, kind: str, label: str | None, title: str) -> None:
    values = sitk.GetArrayFromImage(result.map(kind, label))
    node = _map_node(create=True)
    volumes.fill_volume(node, values, result.scan.stored_grid.index_to_lps)
    display = node.GetDisplayNode()
    display.SetAndObserveColorNodeID(_colours().GetID())
    display.AutoWindowLevelOff()
    display.SetWindowLevelMinMax(0, 1)
    legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(node)
    legend.SetSaveWithScene(False)
    legend.SetTitleText(title)
    legend.SetLabelFormat("%.2f")
    for text in (legend.GetTitleTextProperty(), legend.GetLabelTextProperty()):
        text.SetFontSize(8)
    legend.SetVisibility(True)
    follow(volume)
    for layer in views.layers():
        layer.SetForegroundVolumeID(node.GetID())


def has_map() -> bool:
    return _map_node() is not None


def style_map(opacity: float, threshold: float) -> None:
    if node := _map_node():
        node.GetDisplayNode().SetThreshold(threshold, 2)
        node.GetDisplayNode().ApplyThresholdOn()
        for layer in _layers_showing(node):
            layer.SetForegroundOpacity(opacity)


def hide_map() -> None:
    if node := _map_node():
        slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(node).SetVisibility(False)
        for layer in _layers_showing(node):
            layer.SetForegroundVolumeID(None)


def show_graph(
    volume: Any, landmarks: Sequence[Landmark], edges: Sequence[tuple[str, str]]
) -> None:
    places = {
        p.label: volumes.other_frame(p.position_lps_mm) for p in landmarks if p.position_lps_mm
    }
    node = _graph_node(create=True)
    node.SetAndObservePolyData(
        views.line_set([(places[a], places[b]) for a, b in edges if {a, b} <= places.keys()])
    )
    node.SetSelectable(False)
    node.GetDisplayNode().SetColor(1, 1, 1)
    node.GetDisplayNode().SetLineWidth(3)
    node.GetDisplayNode().SetLighting(False)
    node.GetDisplayNode().SetVisibility(True)
    follow(volume)


def hide_graph() -> None:
    if node := _graph_node():
        node.GetDisplayNode().SetVisibility(False)


def follow(volume: Any) -> None:
    """Keep the overlays under the volume's transform."""
    for node in filter(None, (_map_node(), _graph_node())):
        node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())


def _layers_showing(node: Any) -> list[Any]:
    return [layer for layer in views.layers() if layer.GetForegroundVolumeID() == node.GetID()]


def _colours() -> Any:
    table = volumes.derived_node("vtkMRMLColorTableNode", "colours", "Landmark map colours")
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
