"""Segmentation nodes, to and from the library."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from landmark_detector import Landmark, LandmarkError, aha_segments
from landmark_detector.core.scan import Scan
from landmark_detector.segmentation.label_maps import SUFFIX, read_status
from LandmarkDetectorLib import layers, markups, scan_nodes, segment_voxels
from LandmarkDetectorLib.spaces import PatientSpace

_VOLUMES = "LandmarkDetector.VolumesMl"


def load_segmentation(path: Path, name: str, volume: Any) -> Any:
    """From a file in the volume's patient space."""
    scene = slicer.mrmlScene
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", scene.GenerateUniqueName(name))
    reader = slicer.vtkMRMLSegmentationStorageNode()
    reader.SetFileName(str(path))
    if not reader.ReadData(node):
        scene.RemoveNode(node)
        raise LandmarkError("The segmentation could not be read.")
    node.CreateDefaultDisplayNodes()
    if status := read_status(path):
        markups.set_status(node, status)
    space = PatientSpace(volume)
    space.hold(node)
    markups.set_owner(node, volume)
    segment_voxels.set_grid(node, space.grid)
    layers.hide_unless_shown(node)
    return node


def segmentations_of(volume: Any) -> list[Any]:
    """Oldest first."""
    nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    return [node for node in nodes if markups.belongs(node, volume)]


def keep_volumes(node: Any, volumes_ml: Sequence[tuple[str, float | None]]) -> None:
    node.SetAttribute(_VOLUMES, json.dumps(volumes_ml))


def is_from_atlases(node: Any) -> bool:
    return bool(node.GetAttribute(_VOLUMES))


def volumes_of(node: Any) -> dict[str, float | None]:
    """For a node from atlases, each segment's millilitres as it is now. A guess has none."""
    made = dict(json.loads(node.GetAttribute(_VOLUMES) or "[]"))
    if all(ml is None for ml in made.values()):
        return made
    grid = segment_voxels.grid_of(node)
    names, masks = segment_names(node), segment_voxels.masks_of(node)
    return {names[key]: segment_voxels.volume_ml(mask, grid) for key, mask in masks}


def segment_names(node: Any) -> dict[str, str]:
    """By their identifiers."""
    if node is None:
        return {}
    segmentation = node.GetSegmentation()
    return {key: segmentation.GetSegment(key).GetName() for key in segmentation.GetSegmentIDs()}


def add_aha_segments(node: Any, segment: str, volume: Any, landmarks: Sequence[Landmark]) -> Any:
    """The landmarks are in patient space."""
    if segment not in segment_names(node):
        raise LandmarkError("Choose the myocardium's segment first.")
    if markups.has_had_owner(node) and node not in segmentations_of(volume):
        raise LandmarkError(f"{node.GetName()} was made for another scan.")
    space = PatientSpace(volume)
    grid = space.grid
    blank = np.zeros(grid.size[::-1], np.uint8)
    reference = scan_nodes.derived_node(
        "vtkMRMLScalarVolumeNode",
        "reference",
        "Patient space",
        lambda own: scan_nodes.fill_volume(own, blank, grid.index_to_lps),
    )
    try:
        space.hold(reference)
        wall = slicer.util.arrayFromSegmentBinaryLabelmap(node, segment, reference) > 0
    finally:
        slicer.mrmlScene.RemoveNode(reference)
    status = node.GetAttribute(markups.STATUS)
    found = aha_segments(Scan.from_array(wall, grid.index_to_lps), landmarks, 1, status)
    with tempfile.TemporaryDirectory() as folder:
        found.write(path := Path(folder, f"aha{SUFFIX}"))
        return load_segmentation(path, f"{volume.GetName()} AHA segments", volume)
