import csv

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

from clicks import choose, click, rows, statuses
from demo_scans import (
    DEMO,
    MOVE,
    PLACES,
    RAS,
    TRUTH,
    add_demo,
    gap_mm,
    own_list,
    points_of,
    put_under,
)
from landmark_detector import (
    Landmark,
    detect_cohort,
    read_scan,
    register_points,
    save_transform,
    to_itk,
)
from landmark_detector.core.geometry import transform
from landmark_detector.core.scan import Scan
from landmark_detector.registration.points import KINDS
from LandmarkDetectorLib import markups, model_shelf, scan_nodes
from phantoms import beating, dice, write_cine, write_heart_atlases


@pytest.fixture
def pair(atlas):
    fixed, moving = add_demo(), add_demo(MOVE)
    atlas.ui.scanSelector.setCurrentNode(fixed)
    atlas.ui.movingSelector.setCurrentNode(moving)
    return fixed, moving


@pytest.mark.parametrize("kind", range(len(KINDS)))
def test_one_click_overlays_the_scans_whatever_they_lay_under(kind, atlas, pair):
    put_under(pair[0], MOVE @ MOVE)
    put_under(pair[1], np.linalg.inv(MOVE))
    atlas.ui.kindBox.currentIndex = kind
    click(atlas.ui.registerButton)
    first = pair[1].GetParentTransformNode()
    click(atlas.ui.registerButton)
    assert gap_mm(*pair) < 3
    assert pair[1].GetParentTransformNode() is first
    assert {row[0] for row in rows(atlas.ui.residualTable)} == set(TRUTH)
    for layer in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        assert layer.GetBackgroundVolumeID() == pair[0].GetID()
        assert (layer.GetForegroundVolumeID(), layer.GetForegroundOpacity()) == (
            pair[1].GetID(),
            0.5,
        )


def test_the_transform_and_residuals_follow_a_drag_that_both_panels_see(
    atlas, detector, pair, views
):
    click(atlas.ui.registerButton)
    node, parent = points_of(pair[1]), pair[1].GetParentTransformNode()
    points_of(pair[0]).SetDisplayVisibility(False)
    before = slicer.util.arrayFromTransformMatrix(parent)
    start = np.array(node.GetNthControlPointPositionWorld(node.GetControlPointIndexByLabel("apex")))
    views[0].node.JumpSliceByCentering(*start)
    views[0].grab_and_move(start, np.add(start, (7, 0, 0)))
    np.testing.assert_array_equal(slicer.util.arrayFromTransformMatrix(parent), before)
    views[0].mouse("LeftButtonRelease", np.add(start, (7, 0, 0)))
    assert np.abs(slicer.util.arrayFromTransformMatrix(parent) - before).max() > 0.01
    assert max(float(row[1].split()[0]) for row in rows(atlas.ui.residualTable)) > 1
    detector.ui.scanSelector.setCurrentNode(pair[1])
    assert statuses(detector)["apex"] == "corrected"
    click(detector.ui.undoButton)
    np.testing.assert_allclose(slicer.util.arrayFromTransformMatrix(parent), before, atol=1e-6)


@pytest.fixture
def by_own_points(atlas, pair):
    moved = dict(zip(TRUTH, transform(MOVE, PLACES), strict=True))
    moved["RV_lateral"] += 40
    lists = own_list(TRUTH.items()), own_list([("extra", PLACES[0]), *reversed(moved.items())])
    lists[0].UnsetNthControlPointPosition(0)
    atlas.ui.fixedPointsSelector.setCurrentNode(lists[0])
    atlas.ui.movingPointsSelector.setCurrentNode(lists[1])
    click(atlas.ui.registerButton)
    return lists


def test_own_points_pair_by_label_and_an_outlier_is_named(atlas, pair, by_own_points):
    assert gap_mm(*pair) < 1e-3
    assert "RV_lateral is an outlier" in atlas.ui.messageLabel.text
    while by_own_points[0].GetNumberOfControlPoints() > 2:
        by_own_points[0].RemoveNthControlPoint(2)
    assert "needs 3 points" in atlas.ui.messageLabel.text
    slicer.mrmlScene.RemoveNode(pair[1])
    assert not atlas.ui.residualsFrame.visible


def test_other_modules_get_matched_points_and_a_linear_start(app, atlas, pair, by_own_points):
    click(atlas.ui.fiducialButton)
    given = app.handed.parameters
    fixed, moving = (
        slicer.util.arrayFromMarkupsControlPoints(given[f"{side}Landmarks"]) * RAS
        for side in ("fixed", "moving")
    )
    assert (app.handed.module, given["transformType"], len(fixed)) == (
        "FiducialRegistration",
        "Rigid",
        4,
    )
    np.testing.assert_allclose(transform(MOVE, fixed), moving, atol=1e-6)

    click(atlas.ui.generalButton)
    assert app.handed.parameters["initializeTransformMode"] == "Off"
    starts = [app.handed.parameters["initialTransform"]]
    click(atlas.ui.elastixButton)
    assert app.handed.parameters.GetNodeReference("MovingVolume") is pair[1]
    for start in (*starts, app.handed.parameters.GetNodeReference("InitialTransform")):
        to_parent = slicer.util.arrayFromTransformMatrix(start)
        np.testing.assert_allclose(transform(to_parent, moving * RAS), fixed * RAS, atol=1e-6)


def test_a_missing_module_is_named(atlas, by_own_points, monkeypatch):
    monkeypatch.delattr(slicer.modules, "elastix")
    click(atlas.ui.elastixButton)
    assert "Elastix is not installed" in atlas.ui.messageLabel.text


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("similarity9", "a.tfm"),
        ("affine", "a.h5"),
        *(("thin-plate", f"a{s}") for s in (".h5", ".nrrd")),
        # ITK marks the field as vectors, as ANTs expects, and Slicer remarks on that.
        pytest.param("thin-plate", "a.nii.gz", marks=pytest.mark.slicer_complains),
    ],
)
def test_slicer_reads_our_files_as_simpleitk_does(kind, name, app, tmp_path):
    moved = transform(MOVE, PLACES) + np.random.default_rng(0).normal(0, 2, PLACES.shape)
    registration = register_points(TRUTH, dict(zip(TRUTH, moved, strict=True)), kind)
    save_transform(to_itk(registration), tmp_path / name)
    node = app.logics["Transforms"].AddTransform(str(tmp_path / name), app.scene)
    for place in PLACES + 5:
        mapped = node.GetTransformFromParent().TransformPoint(place * RAS) * RAS
        np.testing.assert_allclose(mapped, registration.map_points(place), atol=0.1)


def test_refining_by_intensity_mends_poor_points(app, atlas, pair):
    moved = transform(MOVE, np.add(PLACES, (4, -3, 0)))
    atlas.ui.fixedPointsSelector.setCurrentNode(own_list(TRUTH.items()))
    atlas.ui.movingPointsSelector.setCurrentNode(own_list(zip(TRUTH, moved, strict=True)))
    click(atlas.ui.registerButton)
    assert gap_mm(*pair) > 4.9
    click(atlas.ui.refineButton)
    click(atlas.ui.cancelButton)
    assert atlas.ui.messageLabel.text == "Cancelled."
    click(atlas.ui.refineButton)
    assert atlas.ui.messageLabel.text.startswith("The points lie")
    app.run_until(lambda: atlas.ui.refineButton.enabled)
    assert gap_mm(*pair) < 1.5


def test_the_views_take_the_hearts_planes_and_then_its_mean_pose(atlas, views):
    volume = add_demo(MOVE)
    click(atlas.ui.planesButton)
    node = points_of(volume)
    world = dict(
        zip(TRUTH, slicer.util.arrayFromMarkupsControlPoints(node, world=True), strict=True)
    )
    short, four, two = ({label: view.locate(at) for label, at in world.items()} for view in views)
    np.testing.assert_allclose(short["apex"][:2], short["mitral_centre"][:2], atol=0.01)
    assert short["RV_lateral"][0] < short["apex"][0]
    assert short["RV_insertion_anterior"][1] > short["RV_insertion_inferior"][1]
    in_plane = [
        four["apex"],
        four["mitral_centre"],
        four["RV_lateral"],
        two["apex"],
        two["mitral_centre"],
    ]
    np.testing.assert_allclose(np.array(in_plane)[:, 2], 0, atol=1e-3)
    assert four["apex"][1] > four["mitral_centre"][1]

    click(atlas.ui.meanPoseButton)
    turned = slicer.util.arrayFromMarkupsControlPoints(node, world=True) * RAS
    assert np.linalg.norm(turned - atlas.model.anatomy.mean_shape_mm, axis=1).mean() < 7


def test_a_model_is_loaded_only_when_it_is_needed(app, monkeypatch):
    asked, model_named = [], model_shelf.model_named
    monkeypatch.setattr(
        model_shelf, "model_named", lambda name: asked.append(name) or model_named(name)
    )
    widget = app.open_module("LandmarkAtlas")
    ui = widget.panel.ui
    widget.enter()
    add_demo()
    choose(ui.modelBox, "neck-ct")
    assert (asked, rows(ui.measurementTable)) == ([], [])

    app.dialogs.answer = ""
    click(ui.plotCohortButton)
    assert rows(ui.measurementTable)[0] == ["Width between the condyles", "", ""]
    choose(ui.modelBox, "cardiac-sax")
    assert rows(ui.measurementTable) == []
    widget.cleanup()
    assert asked == ["neck-ct"]


def test_the_chosen_measurement_stays_so_for_the_next_scan(app, atlas, pair):
    click(atlas.ui.measureButton)
    atlas.ui.measurementTable.setCurrentCell(1, 0)
    atlas.ui.scanSelector.setCurrentNode(pair[1])
    assert rows(atlas.ui.measurementTable)[1] == ["RV insertion angle", "", ""]
    click(atlas.ui.plotFramesButton)
    assert app.handed.chart.GetYAxisTitle().startswith("RV insertion angle")


def test_measurements_follow_the_points_and_the_frames(app, atlas, tmp_path):
    frames, _ = beating(sitk.ReadImage(DEMO), TRUTH, 8)
    write_cine(tmp_path / "cine.nrrd", frames, read_scan(DEMO).stored_grid)
    volume = scan_nodes.load_volume(tmp_path / "cine.nrrd")
    click(atlas.ui.measureButton)
    [line], [angle] = (
        slicer.util.getNodesByClass(f"vtkMRMLMarkups{k}Node") for k in ("Line", "Angle")
    )
    node = points_of(volume)
    apex = node.GetControlPointIndexByLabel("apex")
    for shift in (0, 9):
        node.SetNthControlPointPosition(apex, *np.add(node.GetNthControlPointPosition(apex), shift))
        node.InvokeEvent(node.PointEndInteractionEvent)
        shown = [float(row[1].split()[0]) for row in rows(atlas.ui.measurementTable)]
        assert shown == pytest.approx(
            [line.GetLineLengthWorld(), angle.GetAngleDegrees()], abs=0.06
        )
        assert list(line.GetNthControlPointPosition(0)) == pytest.approx(
            list(node.GetNthControlPointPosition(apex))
        )

    click(atlas.ui.plotFramesButton)
    table = app.handed.chart.GetNthPlotSeriesNode(0).GetTableNode()
    app.dialogs.answer = tmp_path / "measured.csv"
    click(atlas.ui.exportButton)
    exported = [r for r in csv.DictReader((tmp_path / "measured.csv").open()) if r["unit"] == "mm"]
    assert [row["frame"] for row in exported] == list("01234567")
    plotted = slicer.util.arrayFromTableColumn(table, "value")
    np.testing.assert_allclose([float(row["value"]) for row in exported], plotted, atol=1e-3)

    detect_cohort("cardiac-sax", [DEMO, tmp_path / "cine.nrrd"], tmp_path / "out", pictures=False)
    app.dialogs.answer, saved = tmp_path / "out", tmp_path / "out" / "measurements.csv"
    saved.write_text(saved.read_text() + ",,,,,,\n\n")
    click(atlas.ui.plotCohortButton)
    assert app.handed.chart.GetNthPlotSeriesNode(0).GetTableNode().GetNumberOfRows() == 9
    saved.write_text(saved.read_text().replace(",", ";"))
    click(atlas.ui.plotCohortButton)
    assert "commas" in atlas.ui.messageLabel.text


def test_segmenting_can_be_cancelled_and_gives_named_segments_to_divide(app, atlas, tmp_path):
    labels = write_heart_atlases(tmp_path, sitk.ReadImage(DEMO), TRUTH)
    volume = add_demo(MOVE)
    put_under(volume, MOVE)
    atlas.ui.atlasesEdit.text = str(tmp_path)
    click(atlas.ui.segmentButton)
    click(atlas.ui.cancelButton)
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    click(atlas.ui.segmentButton)
    app.run_until(lambda: atlas.ui.segmentButton.enabled)
    [node] = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    assert [row[0] for row in rows(atlas.ui.volumeTable)] == ["Myocardium", "Left ventricle"]
    wall = slicer.util.arrayFromSegmentBinaryLabelmap(node, "Segment_2", volume) > 0
    assert (
        dice(wall, Scan.from_array(labels, read_scan(DEMO).stored_grid.index_to_lps).voxels == 2)
        > 0.85
    )

    key = node.GetSegmentation().GetSegmentIdBySegmentName("Left ventricle")
    node.GetSegmentation().ClearSegment(key)
    app.run_until(lambda: rows(atlas.ui.volumeTable)[1][1] == "0 mL", 20)

    atlas.ui.scanSelector.setCurrentNode(volume)
    choose(atlas.ui.segmentBox, "Myocardium")
    click(atlas.ui.ahaButton)
    divided = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")[-1]
    parts = [
        slicer.util.arrayFromSegmentBinaryLabelmap(divided, f"Segment_{n}", volume) > 0
        for n in range(1, 18)
    ]
    assert all(part.any() for part in parts[:16])
    np.testing.assert_array_equal(np.sum(parts, axis=0), wall)


def test_fits_hold_through_a_warp_a_mean_pose_and_swapped_roles(atlas, pair, by_own_points):
    ui = atlas.ui
    for kind in ("Thin plate", "Rigid"):
        choose(ui.kindBox, kind)
        click(ui.registerButton)
    assert pair[1].GetParentTransformNode().IsLinear()
    click(ui.measureButton)
    click(ui.meanPoseButton)
    [line] = slicer.util.getNodesByClass("vtkMRMLMarkupsLineNode")
    assert {node.GetTransformNodeID() for node in (line, by_own_points[0])} == {
        pair[0].GetTransformNodeID()
    }
    assert gap_mm(*pair) < 1e-3
    for fixed, moving in (pair[::-1], pair):
        ui.scanSelector.setCurrentNode(fixed)
        ui.movingSelector.setCurrentNode(moving)
        assert ui.movingPointsSelector.currentNode() is None
        click(ui.registerButton)
        assert gap_mm(*pair) < 3
    pair[1].HardenTransform()
    click(ui.generalButton)
    assert "has left its transform" in ui.messageLabel.text


def test_fiducial_registration_gets_doubtful_points_too_and_its_other_fit_is_explained(
    app, atlas, pair
):
    moved = transform(MOVE, PLACES) + np.random.default_rng(0).normal(0, 1.5, PLACES.shape)
    lists = own_list([]), own_list([])
    for node, places in zip(lists, (PLACES, moved), strict=True):
        kinds = [("doubtful", 9.0), ("found", 2.0), *[("found", 5.0)] * 4]
        points = [
            Landmark(label, status, tuple(place), radius)
            for label, place, (status, radius) in zip(TRUTH, places, kinds, strict=True)
        ]
        markups.write_landmarks(node, None, points)
    atlas.ui.fixedPointsSelector.setCurrentNode(lists[0])
    atlas.ui.movingPointsSelector.setCurrentNode(lists[1])
    click(atlas.ui.registerButton)
    click(atlas.ui.fiducialButton)

    # As Slicer does, pass on only the selected points, and fit them with ITK.
    fixed, moving = (
        [
            value
            for n in range(node.GetNumberOfControlPoints())
            for value in np.multiply(node.GetNthControlPointPosition(n), RAS).tolist()
            if node.GetNthControlPointSelected(n)
        ]
        for node in (app.handed.parameters[f"{side}Landmarks"] for side in ("fixed", "moving"))
    )
    assert len(fixed) == len(moving) == PLACES.size
    theirs = sitk.LandmarkBasedTransformInitializer(sitk.VersorRigid3DTransform(), fixed, moving)
    ours = atlas.logic.alignment.registration.map_points(PLACES)
    gap = np.linalg.norm([theirs.TransformPoint(p) for p in PLACES] - ours, axis=1).max()
    assert gap > 0.5
    assert f"{gap:.1f} mm" in app.handed.status


def test_one_value_is_plotted_as_a_line_and_only_beside_its_scan(app, atlas):
    add_demo()
    click(atlas.ui.plotFramesButton)
    table = app.handed.chart.GetNthPlotSeriesNode(0).GetTableNode()
    first, last = slicer.util.arrayFromTableColumn(table, "value")  # VTK cannot paint just one.
    assert first == last
    view = app.scene.AddNewNodeByClass("vtkMRMLPlotViewNode")
    view.SetPlotChartNodeID(app.handed.chart.GetID())
    atlas.ui.scanSelector.setCurrentNode(add_demo())
    assert view.GetPlotChartNode() is None
