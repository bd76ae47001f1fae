"""Segmentation nodes, to and from the library."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import slicer

from landmark_detector import Landmark, LandmarkError, aha_segments
from landmark_detector.core.scan import Scan
from landmark_detector.segmentation.label_maps import SUFFIX, read_status
from LandmarkDetectorLib import markups, volumes


def load_segmentation(path: Path, name: str, volume: Any) -> Any:
    """From a file in the volume's own frame."""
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
    if volume.GetScene():
        node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
        node.SetNodeReferenceID(markups.VOLUME, volume.GetID())
        node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    return node


def segment_names(node: Any) -> dict[str, str]:
    """By their identifiers."""
    if node is None:
        return {}
    segmentation = node.GetSegmentation()
    return {key: segmentation.GetSegment(key).GetName() for key in segmentation.GetSegmentIDs()}


def add_aha_segments(node: Any, segment: str, volume: Any, landmarks: Sequence[Landmark]) -> Any:
    if segment not in segment_names(node):
        raise LandmarkError("Choose the myocardium's segment first.")
    wall = slicer.util.arrayFromSegmentBinaryLabelmap(node, segment, volume) > 0
    found = aha_segments(
        Scan.from_array(wall, volumes.index_to_lps(volume)),
        landmarks,
        1,
        node.GetAttribute(markups.STATUS),
    )
    with tempfile.TemporaryDirectory() as folder:
        found.write(path := Path(folder, f"aha{SUFFIX}"))
        return load_segmentation(path, f"{volume.GetName()} AHA segments", volume)
