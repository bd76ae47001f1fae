"""The modules' self-tests. They need a scene, and no window."""

import tempfile
from pathlib import Path
from typing import Any
from unittest import TestCase

import numpy as np
import slicer

from landmark_detector.core.geometry import affine, transform, turn_about_z
from landmark_detector.core.resources import resource
from landmark_detector.detection.model_file import load_model
from landmark_detector.io.markups import read_markups
from LandmarkDetectorLib import markups, scan_nodes
from LandmarkDetectorLib.atlas_logic import LandmarkAtlasLogic
from LandmarkDetectorLib.detector_logic import LandmarkDetectorLogic
from LandmarkDetectorLib.trainer_logic import LandmarkTrainerLogic
from stratified_forest.arrays import Array

_NEAR_MM = 8


def demo_volume(model: str) -> tuple[Any, dict[str, Array]]:
    """The volume node, and its true points in LPS."""
    volume = scan_nodes.load_volume(resource("Demo", f"{model}.nii.gz"))
    return volume, read_markups(resource("Demo", f"{model}.mrk.json"))


def detect_correct_and_export(case: TestCase, demo: str, model: str = "") -> None:
    volume, truth = demo_volume(demo)
    to_world_ras = affine(turn_about_z(0.7), np.array([30.0, -20.0, 55.0]))
    parent = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(parent, to_world_ras)
    volume.SetAndObserveTransformNodeID(parent.GetID())
    expected = transform(
        to_world_ras, np.array([scan_nodes.other_frame(p) for p in truth.values()])
    )

    logic = LandmarkDetectorLogic()
    node = logic.detect(volume, model or demo)
    detected = slicer.util.arrayFromMarkupsControlPoints(node, world=True)
    case.assertEqual([point.label for point in logic.landmarks(node)], list(truth))
    case.assertLess(np.linalg.norm(detected - expected, axis=1).max(), _NEAR_MM)

    pin = detected[0] + (3, 0, 2)
    logic.correct(node, {next(iter(truth)): pin})
    corrected = slicer.util.arrayFromMarkupsControlPoints(node, world=True)
    case.assertEqual(logic.landmarks(node)[0].status, "corrected")
    np.testing.assert_allclose(corrected[0], pin, atol=1e-6)
    pins = {next(iter(truth)): scan_nodes.from_world_ras(volume, pin)}
    solved = load_model(model or demo).detect(scan_nodes.scan_of(volume), pins=pins)
    followed = [scan_nodes.to_world_ras(volume, point) for point in solved.points_lps_mm]
    np.testing.assert_allclose(corrected, followed, rtol=0, atol=1e-4)
    if not model:  # One that learnt from copies of a single scan finds its errors independent.
        case.assertGreater(np.abs(corrected - detected)[1:].max(), 0.01)

    with tempfile.TemporaryDirectory() as folder:
        for name in ("points.mrk.json", "points.fcsv", "points.csv"):
            logic.export(node, Path(folder, name))
            exported = [
                scan_nodes.other_frame(p) for p in read_markups(Path(folder, name)).values()
            ]
            np.testing.assert_allclose(exported, corrected, atol=1e-3)

    logic.undo(node)
    np.testing.assert_allclose(
        slicer.util.arrayFromMarkupsControlPoints(node, world=True), detected, atol=1e-6
    )


def register_and_correct(case: TestCase) -> None:
    (fixed, truth), (moving, _) = demo_volume("cardiac-sax"), demo_volume("cardiac-sax")
    move = affine(turn_about_z(0.7), np.array([30.0, -20.0, 55.0]))
    scan_nodes.fill_volume(
        moving, slicer.util.arrayFromVolume(moving).copy(), move @ scan_nodes.index_to_lps(moving)
    )
    logic = LandmarkAtlasLogic()
    logic.register(fixed, moving, "cardiac-sax")
    alignment = logic.current_alignment()
    for point in truth.values():
        landed = scan_nodes.to_world_ras(moving, transform(move, point))
        case.assertLess(
            np.linalg.norm(np.subtract(landed, scan_nodes.other_frame(point))), _NEAR_MM / 2
        )

    node, label = alignment.fixed.points, alignment.fixed.landmarks[0].label
    node.SetNthControlPointPosition(0, *np.add(node.GetNthControlPointPosition(0), (0, 0, 25)))
    node.InvokeEvent(node.PointEndInteractionEvent)
    worst = max(alignment.registration.residuals, key=lambda own: own.distance_mm or 0)
    case.assertEqual(worst.label, label)
    case.assertGreater(worst.distance_mm or 0, 5)
    logic.end_registration()


def add_turned_cases(folder: Path, count: int) -> None:
    """Copies of the cardiac demo scan, turned and scaled, with points placed from its template."""
    volume, truth = demo_volume("cardiac-sax")
    voxels, to_lps = slicer.util.arrayFromVolume(volume).copy(), scan_nodes.index_to_lps(volume)
    logic = LandmarkTrainerLogic()
    for number, size in enumerate(np.linspace(0.9, 1.1, count)):
        change = affine(turn_about_z(number) * (size, size, 1))
        scan_nodes.fill_volume(volume, voxels, change @ to_lps)
        node = logic.list_from_template(volume, "cardiac-sax")
        for label, point in truth.items():
            place = scan_nodes.other_frame(transform(change, point))
            node.SetNthControlPointPosition(markups.index_of(node, label), *place)
        logic.add_case(folder, volume, node, f"case {number}")


def add_cases_and_train(case: TestCase) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        add_turned_cases(folder, 5)
        trained = LandmarkTrainerLogic().start_training(folder, effort=0.03).wait()
        case.assertEqual(trained["cases"], 5)
        detect_correct_and_export(case, "cardiac-sax", trained["output"])
