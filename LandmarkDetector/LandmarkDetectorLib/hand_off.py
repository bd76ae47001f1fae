"""Passing an alignment on to Slicer's other registration modules."""

from typing import Any

import numpy as np
import slicer

from landmark_detector import LandmarkError
from landmark_detector.core.geometry import transform
from landmark_detector.core.landmark import positions_of
from landmark_detector.core.scan import Frames
from landmark_detector.registration.linear import Pairs
from LandmarkDetectorLib import markups, scan_nodes
from LandmarkDetectorLib.alignment import Alignment, Marked

_FIDUCIAL_TYPES = {"rigid": "Rigid", "similarity": "Similarity"}


def to_fiducial_registration(alignment: Alignment) -> str:
    """It pairs by order, so it gets copies of the pairs in use. Returns how its fit will differ."""
    module, registration = _module("FiducialRegistration"), alignment.registration
    lists = []
    for side, used in zip((alignment.fixed, alignment.moving), registration.used, strict=True):
        node = _new("vtkMRMLMarkupsFiducialNode", f"{side.volume.GetName()} paired points")
        node.CreateDefaultDisplayNodes()
        node.SetDisplayVisibility(False)
        side.space.hold(node)
        # Without their statuses: doubtful points would be unselected, and it skips those.
        for point in used:
            node.AddControlPoint(scan_nodes.other_frame(point.position_lps_mm), point.label)
        lists.append(node)
    parameters = {
        "fixedLandmarks": lists[0],
        "movingLandmarks": lists[1],
        "transformType": _FIDUCIAL_TYPES.get(alignment.kind, "Affine"),
        "saveTransform": _output(alignment, "vtkMRMLLinearTransformNode", "Fiducial Registration"),
    }
    _open(module, parameters)
    fixed, moving = map(positions_of, registration.used)
    kind = alignment.kind if alignment.kind in ("rigid", "similarity") else "affine"
    alike = transform(Pairs(fixed, moving, np.ones(len(fixed))).fit(kind), fixed)
    gap_mm = np.linalg.norm(alike - registration.map_points(fixed), axis=1).max()
    return (
        f"Fiducial Registration makes a {kind} fit in which all points count alike; here the surer "
        f"ones count more. At the points, the two differ by about {gap_mm:.1f} mm at most."
    )


def to_general_registration(alignment: Alignment) -> None:
    scan_nodes.require_voxels(
        "General Registration", alignment.fixed.volume, alignment.moving.volume
    )
    module = _module("BRAINSFit")
    parameters = {
        "fixedVolume": _true_shaped(alignment.fixed),
        "movingVolume": _true_shaped(alignment.moving),
        "initialTransform": _linear_start(alignment),
        "initializeTransformMode": "Off",
        # Its rigid phase cannot start from a transform that scales.
        "useRigid": False,
        "useAffine": True,
        "linearTransform": _output(alignment, "vtkMRMLLinearTransformNode", "General Registration"),
    }
    _open(module, parameters)


def to_elastix(alignment: Alignment) -> None:
    scan_nodes.require_voxels("Elastix", alignment.fixed.volume, alignment.moving.volume)
    _module("Elastix")
    slicer.util.selectModule("Elastix")
    parameters = slicer.util.getModuleLogic("Elastix").getParameterNode()
    references = {
        "FixedVolume": _true_shaped(alignment.fixed),
        "MovingVolume": _true_shaped(alignment.moving),
        "InitialTransform": _linear_start(alignment),
        "OutputTransform": _output(alignment, "vtkMRMLTransformNode", "Elastix"),
    }
    for role, node in references.items():
        parameters.SetNodeReferenceID(role, node.GetID())


def _module(name: str) -> Any:
    if (module := getattr(slicer.modules, name.lower(), None)) is None:
        raise LandmarkError(f"The module {name} is not installed.")
    return module


def _open(module: Any, parameters: dict[str, Any]) -> None:
    node = slicer.cli.createNode(module, parameters)
    slicer.util.selectModule(module.name)
    module.widgetRepresentation().setCurrentCommandLineModuleNode(node)


def _true_shaped(side: Marked) -> Any:
    """Both modules ignore parent transforms, so a scan that needs its own goes as a copy."""
    if not (space := side.space).shaping:
        return side.volume
    copy = scan_nodes.add_frames(Frames((space.scan(),)), f"{side.volume.GetName()} hardened")
    space.hold(copy)
    return copy


def _linear_start(alignment: Alignment) -> Any:
    """Neither module reads a thin plate, so that goes over as its affine part."""
    node = _output(alignment, "vtkMRMLLinearTransformNode", "landmarks")
    scan_nodes.set_from_parent(node, alignment.registration.matrix)
    return node


def _output(alignment: Alignment, class_name: str, maker: str) -> Any:
    node = _new(class_name, f"{markups.plain_name(alignment.node)} by {maker}")
    node.SetAndObserveTransformNodeID(alignment.node.GetTransformNodeID())
    markups.set_status(node, alignment.registration.status)
    return node


def _new(class_name: str, name: str) -> Any:
    return slicer.mrmlScene.AddNewNodeByClass(class_name, slicer.mrmlScene.GenerateUniqueName(name))


def to_segment_editor(segmentation: Any, volume: Any) -> None:
    segmentation.SetDisplayVisibility(True)
    slicer.util.selectModule("SegmentEditor")
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(volume)
