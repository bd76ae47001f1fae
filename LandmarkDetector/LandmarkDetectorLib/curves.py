"""A list's semi-landmarks, and the curves through them.

The curves are locked; it is the points that are corrected.
"""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import slicer

from landmark_detector.core.curves import Curve
from LandmarkDetectorLib import layers, markups

_CURVES, _CURVE, _POINTS = (f"LandmarkDetector.{name}" for name in ("Curves", "Curve", "Points"))
_SEMI = "LandmarkDetector.Semilandmarks"
_COLOUR = (0.1, 0.55, 0.95)


def curves_of(points: Any) -> tuple[Curve, ...]:
    """The list keeps them, so that they outlive its model."""
    stored = json.loads(points.GetAttribute(_CURVES) or "[]")
    return tuple(Curve(name, tuple(labels), is_closed) for name, labels, is_closed in stored)


def semilandmarks_of(points: Any) -> set[str]:
    """Also those that their file marks as such, as SlicerMorph's do."""
    marked = (point.label for point in markups.points_in(points, None) if point.is_semi)
    return {*json.loads(points.GetAttribute(_SEMI) or "[]"), *marked}


def set_semilandmarks(points: Any, curves: Iterable[Curve], labels: Iterable[str]) -> None:
    points.SetAttribute(_SEMI, json.dumps(labels) if (labels := sorted(labels)) else None)
    stored = [(curve.name, curve.labels, curve.is_closed) for curve in curves]
    points.SetAttribute(_CURVES, json.dumps(stored) if stored else None)
    draw(points)


def drawn_for(points: Any) -> list[Any]:
    """With None, those whose list has been deleted."""
    nodes = slicer.util.getNodesByClass("vtkMRMLMarkupsCurveNode")
    return [n for n in nodes if is_drawn(n) and n.GetNodeReference(_POINTS) is points]


def is_drawn(node: Any) -> bool:
    return bool(node.GetAttribute(_CURVE))


def remove(points: Any) -> None:
    for node in drawn_for(points):
        slicer.mrmlScene.RemoveNode(node)


def draw(points: Any) -> None:
    """Through the points that are placed."""
    there = {node.GetAttribute(_CURVE): node for node in drawn_for(points)}
    for curve in curves_of(points):
        node = there.pop(curve.name, None) or _new_node(points, curve)
        node.SetAndObserveTransformNodeID(points.GetTransformNodeID())
        places = [
            tuple(points.GetNthControlPointPosition(index))
            for index in map(points.GetControlPointIndexByLabel, curve.labels)
            if index >= 0
            and points.GetNthControlPointPositionStatus(index) == points.PositionDefined
        ]
        with slicer.util.NodeModify(node):
            slicer.util.updateMarkupsControlPointsFromArray(node, np.reshape(places, (-1, 3)))
    for node in there.values():
        slicer.mrmlScene.RemoveNode(node)


def _new_node(points: Any, curve: Curve) -> Any:
    scan = points.GetNodeReference(markups.VOLUME)
    kind = "vtkMRMLMarkupsClosedCurveNode" if curve.is_closed else "vtkMRMLMarkupsCurveNode"
    with markups.keeping_active_list():
        node = slicer.mrmlScene.AddNewNodeByClass(kind, f"{scan.GetName()} {curve.name}")
    node.SetAttribute(_CURVE, curve.name)
    node.SetNodeReferenceID(_POINTS, points.GetID())
    markups.set_owner(node, scan)
    node.SetCurveTypeToLinear()
    node.SetNumberOfPointsPerInterpolatingSegment(1)
    node.SetLocked(True)
    node.CreateDefaultDisplayNodes()
    with slicer.util.NodeModify(display := node.GetDisplayNode()):
        display.SetSelectedColor(_COLOUR)
        display.SetGlyphScale(0.7)
        display.SetLineThickness(1)
        display.SetPropertiesLabelVisibility(False)
    layers.hide_unless_shown(node)
    return node
