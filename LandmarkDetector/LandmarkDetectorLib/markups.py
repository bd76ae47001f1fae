"""Landmarks in a markups node.

A point's description holds its status and radius, so the node alone is the whole state, and a
saved scene needs nothing else.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import slicer

from landmark_detector import Landmark
from landmark_detector.core.labels import known_labels
from landmark_detector.io.descriptions import as_landmark, describe, described_point
from landmark_detector.io.point_lists import Point
from LandmarkDetectorLib import meshes, scan_nodes

VOLUME = "LandmarkDetector.Volume"
STATUS = "LandmarkDetector.Status"
SURE_COLOUR, DOUBTFUL_COLOUR = (0.2, 0.9, 0.45), (1.0, 0.7, 0.1)
MOVING_COLOUR = (0.35, 0.6, 1.0)
GLYPH_SCALE, TEXT_SCALE = 2.5, 3.0
_OWN_COLOUR = "LandmarkDetector.OwnColour"
_placing_observers: list[tuple[Any, int]] = []


def new_point_list(volume: Any, name: str) -> Any:
    node = slicer.mrmlScene.AddNewNodeByClass(
        "vtkMRMLMarkupsFiducialNode", slicer.mrmlScene.GenerateUniqueName(name)
    )
    node.CreateDefaultDisplayNodes()
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    set_owner(node, volume)
    display = node.GetDisplayNode()
    # Doubtful points are the unselected ones, which Slicer draws in a colour of their own.
    display.SetSelectedColor(SURE_COLOUR)
    display.SetColor(DOUBTFUL_COLOUR)
    display.SetGlyphScale(GLYPH_SCALE)
    display.SetTextScale(TEXT_SCALE)
    # The slices in the 3D view hide many points. Through a mesh, they would seem to be in front.
    display.SetOccludedVisibility(not meshes.is_mesh(volume))
    display.SetOccludedOpacity(0.7)
    return node


def set_owner(node: Any, volume: Any) -> None:
    node.SetNodeReferenceID(VOLUME, volume.GetID())
    node.SetAttribute(VOLUME, "yes")  # This outlasts the scan's deletion.


def belongs(node: Any, volume: Any) -> bool:
    return volume is not None and node.GetNodeReference(VOLUME) is volume


def has_had_owner(node: Any) -> bool:
    return bool(node.GetAttribute(VOLUME) or node.GetNodeReferenceID(VOLUME))


def is_moving(node: Any) -> bool:
    return bool(node.GetAttribute(_OWN_COLOUR))


def colour(node: Any, *, as_moving: bool) -> None:
    """Over the fixed scan, the moving one's points have a colour of their own, and no labels."""
    display, own = node.GetDisplayNode(), node.GetAttribute(_OWN_COLOUR)
    if display is None or as_moving == bool(own):
        return
    display.SetPointLabelsVisibility(not as_moving)
    if as_moving:
        node.SetAttribute(_OWN_COLOUR, json.dumps(display.GetSelectedColor()))
        display.SetSelectedColor(MOVING_COLOUR)
    else:
        node.RemoveAttribute(_OWN_COLOUR)
        display.SetSelectedColor(json.loads(own))


def set_status(node: Any, status: str) -> None:
    """For a node that rests on points. Doubt also shows in its name, which every selector lists."""
    node.SetName(plain_name(node) + _name_suffix(status))
    node.SetAttribute(STATUS, status)


def plain_name(node: Any) -> str:
    return str(node.GetName()).removesuffix(_name_suffix(node.GetAttribute(STATUS)))


def _name_suffix(status: str | None) -> str:
    return {"doubtful": " (doubtful)", "absent": " (a point is absent)"}.get(status or "", "")


def point_lists_in(volume: Any) -> list[Any]:
    """The lists that were made for this volume, oldest first."""
    nodes = slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode")
    return [node for node in nodes if belongs(node, volume)]


def restore_spelling(node: Any, labels: Sequence[str]) -> None:
    """A point that was renamed only in letter case or the like is still that landmark."""
    indices = range(node.GetNumberOfControlPoints())
    typed = [node.GetNthControlPointLabel(index) for index in indices]
    known = set(labels)
    for index, label in enumerate(typed):
        if label in known:
            continue
        [[paired]] = known_labels(labels, {node.GetName(): [label]}).values()
        # Slicer numbers new points as "list-7", which is no renaming of the landmark "7".
        if paired not in typed and not label.startswith(node.GetName()):
            node.SetNthControlPointLabel(index, paired)


def read_landmarks(node: Any, volume: Any) -> tuple[Landmark, ...]:
    """In the volume's frame. A point that is no longer where we put it counts as corrected."""
    return tuple(map(as_landmark, points_in(node, volume)))


def points_in(node: Any, volume: Any) -> Iterator[Point]:
    is_alongside = _is_alongside(node, volume)
    for index in range(node.GetNumberOfControlPoints()):
        position = None
        if node.GetNthControlPointPositionStatus(index) == node.PositionDefined:
            position = np.array(scan_nodes.other_frame(node.GetNthControlPointPosition(index)))
            if not is_alongside:
                world = node.GetNthControlPointPositionWorld(index)
                position = np.array(scan_nodes.from_world_ras(volume, world))
        label, description = (
            node.GetNthControlPointLabel(index),
            node.GetNthControlPointDescription(index),
        )
        yield described_point(
            label.strip(), position, description, node.GetNthControlPointID(index)
        )


def write_landmarks(node: Any, volume: Any, landmarks: Iterable[Landmark]) -> None:
    """By label. Points with other labels are a person's own, and stay where they are."""
    with slicer.util.NodeModify(node):
        for landmark in landmarks:
            index = index_of(node, landmark.label)
            if landmark.position_lps_mm is None:
                node.SetNthControlPointPositionMissing(index)
            elif _is_alongside(node, volume):
                node.SetNthControlPointPosition(
                    index, *scan_nodes.other_frame(landmark.position_lps_mm)
                )
            else:
                world = scan_nodes.to_world_ras(volume, landmark.position_lps_mm)
                node.SetNthControlPointPositionWorld(index, *world)
            node.SetNthControlPointDescription(index, describe(landmark))
            node.SetNthControlPointSelected(index, landmark.status != "doubtful")


def bring_alongside(node: Any, volume: Any) -> None:
    """Put a list under the volume's transform, without moving its points in the world."""
    if not _is_alongside(node, volume):
        landmarks = read_landmarks(node, volume)
        node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
        for index, point in enumerate(landmarks):
            if point.position_lps_mm:
                node.SetNthControlPointPosition(
                    index, *scan_nodes.other_frame(point.position_lps_mm)
                )


def _is_alongside(node: Any, volume: Any) -> bool:
    """Whether both are under one transform. With no volume, the node's own frame is meant."""
    return volume is None or node.GetTransformNodeID() == volume.GetTransformNodeID()


def index_of(node: Any, label: str) -> int:
    """The point with this label, which is added, unplaced, if there is none."""
    index: int = node.GetControlPointIndexByLabel(label)
    if index < 0:
        index = node.AddControlPoint([0, 0, 0], label)
        node.UnsetNthControlPointPosition(index)
    return index


def start_placing(node: Any, label: str) -> None:
    """The next click in a view places this point. Without a click, it goes back to how it was."""
    stop_placing()
    scene, index = slicer.mrmlScene, index_of(node, label)
    status, position = (
        node.GetNthControlPointPositionStatus(index),
        tuple(node.GetNthControlPointPosition(index)),
    )
    node.UnsetNthControlPointPosition(index)
    node.SetControlPointPlacementStartIndex(index)
    selection = scene.GetNodeByID("vtkMRMLSelectionNodeSingleton")
    selection.SetReferenceActivePlaceNodeClassName(node.GetClassName())
    selection.SetReferenceActivePlaceNodeID(node.GetID())
    interaction = scene.GetNodeByID("vtkMRMLInteractionNodeSingleton")
    interaction.SetPlaceModePersistence(False)
    interaction.SetCurrentInteractionMode(interaction.Place)

    has_ended = False

    def on_placing_ended(*_event: object) -> None:
        nonlocal has_ended
        if has_ended:
            return
        has_ended = True
        at = node.GetControlPointIndexByLabel(label)
        if at < 0 or node.GetNthControlPointPositionStatus(at) == node.PositionDefined:
            return
        if status == node.PositionDefined:
            node.SetNthControlPointPosition(at, *position)
        elif status == node.PositionMissing:
            node.SetNthControlPointPositionMissing(at)

    # VTK frees an observer that removes itself while it runs, so the next placing removes this one.
    while _placing_observers:
        observed, tag = _placing_observers.pop()
        observed.RemoveObserver(tag)
    tag = interaction.AddObserver(interaction.InteractionModeChangedEvent, on_placing_ended)
    _placing_observers.append((interaction, tag))


@contextmanager
def keeping_active_list() -> Iterator[None]:
    """Slicer makes a new markups node the one that clicks add to."""
    selection = slicer.mrmlScene.GetNodeByID("vtkMRMLSelectionNodeSingleton")
    active = selection.GetActivePlaceNodeClassName(), selection.GetActivePlaceNodeID()
    yield
    selection.SetReferenceActivePlaceNodeClassName(active[0])
    selection.SetReferenceActivePlaceNodeID(active[1])


def is_placing() -> bool:
    interaction = slicer.mrmlScene.GetNodeByID("vtkMRMLInteractionNodeSingleton")
    return bool(interaction.GetCurrentInteractionMode() == interaction.Place)


def stop_placing() -> None:
    if is_placing():
        slicer.mrmlScene.GetNodeByID("vtkMRMLInteractionNodeSingleton").SwitchToViewTransformMode()


def world_points(volume: Any, landmarks: Sequence[Landmark]) -> list[Any]:
    """The RAS world positions of those that are not absent."""
    return [
        scan_nodes.to_world_ras(volume, p.position_lps_mm) for p in landmarks if p.position_lps_mm
    ]


def in_world(volume: Any, landmarks: Iterable[Landmark]) -> list[Landmark]:
    """With the volume's transform applied; still in LPS."""
    return [
        replace(p, position_lps_mm=scan_nodes.other_frame(scan_nodes.to_world_ras(volume, at)))
        if (at := p.position_lps_mm)
        else p
        for p in landmarks
    ]
