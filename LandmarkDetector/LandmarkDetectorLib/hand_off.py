"""Passing an alignment on to Slicer's other registration modules."""

from typing import Any

import slicer

from landmark_detector import LandmarkError
from LandmarkDetectorLib import markups, volumes
from LandmarkDetectorLib.alignment import Alignment

_FIDUCIAL_TYPES = {"rigid": "Rigid", "similarity": "Similarity"}


def to_fiducial_registration(alignment: Alignment) -> None:
    """It pairs by order and takes unplaced points too, so it gets copies of the pairs in use."""
    module, registration = _module("FiducialRegistration"), alignment.registration
    lists = []
    for side, used in zip((alignment.fixed, alignment.moving), registration.used, strict=True):
        node = _new("vtkMRMLMarkupsFiducialNode", f"{side.volume.GetName()} paired points")
        node.CreateDefaultDisplayNodes()
        node.SetDisplayVisibility(False)
        node.SetAndObserveTransformNodeID(side.volume.GetTransformNodeID())
        markups.write_landmarks(node, side.volume, used)
        lists.append(node)
    parameters = {
        "fixedLandmarks": lists[0],
        "movingLandmarks": lists[1],
        "transformType": _FIDUCIAL_TYPES.get(alignment.kind, "Affine"),
        "saveTransform": _output(alignment, "vtkMRMLLinearTransformNode", "Fiducial Registration"),
    }
    _open(module, parameters)


def to_general_registration(alignment: Alignment) -> None:
    module = _module("BRAINSFit")
    parameters = {
        "fixedVolume": alignment.fixed.volume,
        "movingVolume": alignment.moving.volume,
        "initialTransform": _linear_start(alignment),
        "initializeTransformMode": "Off",
        # Its rigid phase cannot start from a transform that scales.
        "useRigid": False,
        "useAffine": True,
        "linearTransform": _output(alignment, "vtkMRMLLinearTransformNode", "General Registration"),
    }
    _open(module, parameters)


def to_elastix(alignment: Alignment) -> None:
    _module("Elastix")
    slicer.util.selectModule("Elastix")
    parameters = slicer.util.getModuleLogic("Elastix").getParameterNode()
    references = {
        "FixedVolume": alignment.fixed.volume,
        "MovingVolume": alignment.moving.volume,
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


def _linear_start(alignment: Alignment) -> Any:
    """Neither module reads a thin plate, so that goes over as its affine part."""
    node = _output(alignment, "vtkMRMLLinearTransformNode", "landmarks")
    volumes.set_from_parent(node, alignment.registration.matrix)
    return node


def _output(alignment: Alignment, class_name: str, maker: str) -> Any:
    node = _new(class_name, f"{markups.plain_name(alignment.node)} by {maker}")
    node.SetAndObserveTransformNodeID(alignment.node.GetTransformNodeID())
    markups.set_status(node, alignment.registration.status)
    return node


def _new(class_name: str, name: str) -> Any:
    return slicer.mrmlScene.AddNewNodeByClass(class_name, slicer.mrmlScene.GenerateUniqueName(name))
