"""Giving a 2D image its true pixel size, in place of the one that Slicer made up."""

from typing import Any

import numpy as np
import slicer

from landmark_detector import LandmarkError
from landmark_detector.core.geometry import transform
from landmark_detector.io.spacing import GivenSpacing, as_spacing, pixels_to_lps
from LandmarkDetectorLib import markups, scan_nodes
from LandmarkDetectorLib.correction import Correction


def set_pixel_size(volume: Any, spacing_mm: GivenSpacing) -> None:
    """Points that have been placed on the image stay on their pixels."""
    if not scan_nodes.is_flat(scan_nodes.required(volume)):
        raise LandmarkError(f"{volume.GetName()} is not a 2D image.")
    before, spacing = scan_nodes.grid_of(volume), np.ones(3)
    spacing[np.array(before.size) > 1] = pixels_to_lps(as_spacing(spacing_mm)).diagonal()[:2]
    placed = {node: _places_in(node, volume) for node in _lists_on(volume)}
    volume.SetSpacing(*spacing)
    scan_nodes.vouch_for_pixel_size(volume)
    # A saved scene would read the picture again, and make the size up again.
    if storage := volume.GetStorageNode():
        slicer.mrmlScene.RemoveNode(storage)
    move = scan_nodes.index_to_lps(volume) @ before.lps_to_index
    for node, places in placed.items():
        with slicer.util.NodeModify(node):
            for number, place in places.items():
                world = scan_nodes.to_world_ras(volume, transform(move, place))
                node.SetNthControlPointPositionWorld(number, *world)


def _places_in(node: Any, volume: Any) -> dict[int, Any]:
    points = enumerate(markups.points_in(node, volume))
    return {number: point.position for number, point in points if point.position is not None}


def _lists_on(volume: Any) -> list[Any]:
    """Its own, and those of no scan that lie on it. A correction follows its volume by itself."""
    grid = scan_nodes.grid_of(volume)

    def lies_on_it(node: Any) -> bool:
        return bool(grid.holds(np.reshape([*_places_in(node, volume).values()], (-1, 3))).all())

    return [
        node
        for node in slicer.util.getNodesByClass("vtkMRMLMarkupsNode")
        if node not in Correction.live
        and (markups.belongs(node, volume) if markups.has_had_owner(node) else lies_on_it(node))
    ]
