"""What the views show: one scan, and nothing that was made for another."""

from typing import Any

import slicer

from LandmarkDetectorLib import markups, meshes, sequences

_OVERLAID_ON, _PUT_AWAY = "LandmarkDetector.OverlaidOn", "LandmarkDetector.PutAway"
_OVERLAID_OPACITY = 0.5
_SCAN_CLASSES = (
    "vtkMRMLScalarVolumeNode",
    "vtkMRMLVectorVolumeNode",
)  # A picture may be in colour.


def composites() -> list[Any]:
    return list(slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"))


def shown_scans() -> list[Any]:
    """Those that the panels offer, but none that lies over another.

    Beside a volume, a mesh is taken for its companion: an exported segment, say, or an implant.
    """
    return _backgrounds() or visible_meshes()


def visible_meshes() -> list[Any]:
    return [
        node
        for node in meshes.specimens()
        if node.GetDisplayVisibility() and meshes.stamp(node) and not is_overlaid(node)
    ]


def is_overlaid(node: Any) -> bool:
    return bool(node.GetAttribute(_OVERLAID_ON))


def _backgrounds() -> list[Any]:
    nodes = (
        slicer.mrmlScene.GetNodeByID(own.GetBackgroundVolumeID() or "") for own in composites()
    )
    return [
        node
        for node in dict.fromkeys(filter(None, nodes))
        if node.GetClassName() in _SCAN_CLASSES and not node.GetHideFromEditors()
    ]


def put_in_views(volume: Any) -> None:
    if meshes.is_mesh(volume):
        meshes.show(volume)
        return
    # Slicer's readers add a node before they fill it, and the views would log errors for that.
    if volume.GetImageData() is None:
        return
    volume.CreateDefaultDisplayNodes()
    for layer in composites():
        layer.SetBackgroundVolumeID(volume.GetID())
    fit_thickness()


def fit_thickness() -> None:
    """A view draws the points within half its thickness, and scrolling steps by whole slices."""
    for logic in slicer.app.applicationLogic().GetSliceLogics() or ():
        view = logic.GetSliceNode()
        depth = logic.GetLowestVolumeSliceSpacing()[2] * view.GetDimensions()[2]
        view.SetFieldOfView(*view.GetFieldOfView()[:2], depth)


def overlay(volume: Any, on: Any) -> None:
    """Until another scan is current."""
    volume.SetNodeReferenceID(_OVERLAID_ON, on.GetID())
    volume.SetAttribute(_OVERLAID_ON, "yes")  # This outlasts the other scan's deletion.
    if meshes.is_mesh(volume):
        meshes.show(volume)
        blend(volume, _OVERLAID_OPACITY)
    else:
        for layer in composites():
            layer.SetForegroundVolumeID(volume.GetID())
    show_only_what_belongs_to(on)


def blend(overlaid: Any, opacity: float) -> None:
    if meshes.is_mesh(overlaid):
        meshes.tint(overlaid, markups.MOVING_COLOUR, opacity)
    for layer in showing(overlaid):
        layer.SetForegroundOpacity(opacity)


def showing(volume: Any) -> list[Any]:
    """The views' layers that have this volume in the foreground."""
    return [layer for layer in composites() if layer.GetForegroundVolumeID() == volume.GetID()]


def show_only_what_belongs_to(volume: Any) -> None:
    """So that nobody reads or corrects one scan's results on another's image."""
    overlaid = []
    for node in meshes.specimens():
        if volume and node.GetNodeReference(_OVERLAID_ON) is volume and is_overlaid(node):
            overlaid.append(node)
            continue
        if volume and node is not volume and markups.point_lists_in(node):
            node.SetDisplayVisibility(False)
        elif volume:
            _put_away(node, meshes.is_mesh(volume) and node is not volume)
        if is_overlaid(node):
            node.RemoveAttribute(_OVERLAID_ON)
            meshes.restore_look(node)
    if meshes.is_mesh(volume) and _backgrounds():
        for layer in composites():
            layer.SetBackgroundVolumeID(None)
    for node in slicer.util.getNodesByClass("vtkMRMLVolumeNode"):
        if volume and node.GetNodeReference(_OVERLAID_ON) is volume:
            overlaid += [node] * bool(showing(node))
        elif node.GetAttribute(_OVERLAID_ON):
            node.RemoveAttribute(_OVERLAID_ON)
            for layer in showing(node):
                layer.SetForegroundVolumeID(None)
    for kind in ("vtkMRMLMarkupsNode", "vtkMRMLSegmentationNode"):
        for node in filter(markups.has_had_owner, slicer.util.getNodesByClass(kind)):
            owner = node.GetNodeReference(markups.VOLUME)
            if owner and node.IsA("vtkMRMLMarkupsFiducialNode"):
                markups.colour(node, as_moving=owner in overlaid)
                node.SetDisplayVisibility(owner in (volume, *overlaid))
            else:
                _put_away(node, not markups.belongs(node, volume))
    for view in slicer.util.getNodesByClass("vtkMRMLPlotViewNode"):
        chart = view.GetPlotChartNode()
        if chart and markups.has_had_owner(chart) and not markups.belongs(chart, volume):
            view.SetPlotChartNodeID(None)


def hide_unless_shown(node: Any) -> None:
    """For what has just been made for a scan, which may no longer be the one in the views."""
    if (shown := shown_scans()) and node.GetNodeReference(markups.VOLUME) not in shown:
        _put_away(node, True)


def hide_for_good(node: Any) -> None:
    """As if a person had hidden it."""
    sequences.lasting(node).RemoveAttribute(_PUT_AWAY)
    node.SetDisplayVisibility(False)


def _put_away(node: Any, is_away: bool) -> None:
    """What a person has hidden stays hidden when its scan comes back."""
    holder = sequences.lasting(node)
    if is_away and node.GetDisplayVisibility():
        holder.SetAttribute(_PUT_AWAY, "yes")
        node.SetDisplayVisibility(False)
    elif not is_away and holder.GetAttribute(_PUT_AWAY):
        holder.RemoveAttribute(_PUT_AWAY)
        node.SetDisplayVisibility(True)
