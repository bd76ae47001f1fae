import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from scipy.spatial.transform import Rotation

from clicks import choose, click, drag, point, points, rows, select, statuses
from landmark_detector.core.geometry import affine, transform
from landmark_detector.core.resources import resource
from landmark_detector.io.markups import read_markups
from LandmarkDetectorLib import model_shelf, scan_nodes
from LandmarkDetectorLib.scenarios import demo_volume

FLIP = (-1, -1, 1)
OBLIQUE = affine(Rotation.from_rotvec([0.5, -0.4, 0.3]).as_matrix(), np.array([40.0, 10, -70]))


def truth_ras(name="cardiac-sax"):
    return np.array(list(read_markups(resource("Demo", f"{name}.mrk.json")).values())) * FLIP


def node_ids(app):
    return {app.scene.GetNthNode(n).GetID() for n in range(app.scene.GetNumberOfNodes())}


@pytest.fixture
def detected(detector):
    demo_volume("cardiac-sax")
    click(detector.ui.detectButton)
    return detector


def test_load_and_detect(app, detector, views):
    assert not detector.ui.resultsFrame.visible
    app.dialogs.answer = resource("Demo", "neck-ct.nii.gz")
    click(detector.ui.loadScanButton)
    choose(detector.ui.modelBox, "neck-ct")
    click(detector.ui.detectButton)

    assert np.linalg.norm(points(detector) - truth_ras("neck-ct"), axis=1).max() < 8
    assert detector.ui.messageLabel.text == "10 found."
    label, status, radius, definition = rows(detector.ui.landmarkTable)[0]
    assert (label, status, radius[-3:], definition[:26]) == (
        "chin",
        "found",
        " mm",
        "The point of the lower jaw",
    )
    for view in views:
        np.testing.assert_allclose(view.locate(point(detector, "chin")), (210, 210, 0), atol=1)


def test_a_click_shows_the_point_in_every_view_of_an_oblique_stack(app, detector, views, tmp_path):
    image = sitk.ReadImage(resource("Demo", "cardiac-sax.nii.gz"))
    image.SetDirection(OBLIQUE[:3, :3].ravel())
    image.SetOrigin(transform(OBLIQUE, np.array(image.GetOrigin())))
    sitk.WriteImage(image, tmp_path / "oblique.nrrd")
    app.logics["Volumes"].AddArchetypeVolume(
        str(tmp_path / "oblique.nrrd"), "by Slicer's reader", 0
    )
    click(detector.ui.detectButton)
    assert np.abs(points(detector) - transform(OBLIQUE, truth_ras() * FLIP) * FLIP).max() < 6

    for label in ("apex", "RV_lateral"):
        select(detector, label)
        for view in views:
            red, green, _ = view.pixels()[205:215, 205:215].reshape(-1, 3).astype(int).T
            assert np.any(green - red > 60)


def test_doubtful_points_come_first(detector):
    volume, truth = demo_volume("cardiac-sax")
    voxels = slicer.util.arrayFromVolume(volume)
    i, j, _ = np.round(
        transform(np.linalg.inv(scan_nodes.index_to_lps(volume)), truth["mitral_centre"])
    ).astype(int)
    voxels[-3:, j - 25 : j + 25, i - 25 : i + 25] = np.random.default_rng(0).uniform(
        0, 250, (3, 50, 50)
    )
    click(detector.ui.detectButton)
    shown = list(statuses(detector).items())
    assert shown[0] == ("mitral_centre", shown[0][1]) != ("mitral_centre", "found")
    assert shown[-1][1] == "found"


def test_dragging_pins_a_point_and_undo_and_redo_restore_all(detected, views):
    before = points(detected)
    end = drag(detected, views[0], "RV_insertion_anterior", (12, 6))

    after = points(detected)
    assert statuses(detected)["RV_insertion_anterior"] == "corrected"
    assert np.linalg.norm(after[0] - end) < 0.5
    assert np.abs(after - before)[1:].max() > 0.2
    click(detected.ui.undoButton)
    np.testing.assert_array_equal(points(detected), before)
    assert set(statuses(detected).values()) == {"found"}
    click(detected.ui.redoButton)
    np.testing.assert_array_equal(points(detected), after)
    click(detected.ui.detectButton)
    np.testing.assert_array_equal(points(detected), after)
    select(detected, "RV_insertion_anterior")
    click(detected.ui.unpinButton)
    np.testing.assert_array_equal(points(detected), before)


def test_a_move_of_the_whole_list_is_one_step_to_undo(detected):
    before, node = points(detected), detected.correction.node
    slicer.util.updateMarkupsControlPointsFromArray(node, before + 7)
    node.InvokeEvent(node.PointEndInteractionEvent)
    assert set(statuses(detected).values()) == {"corrected"}
    click(detected.ui.undoButton)
    np.testing.assert_array_equal(points(detected), before)


def test_accept_mark_absent_and_place(detected, views):
    node, place = detected.correction.node, np.add(point(detected, "apex"), (4, 3, 0))
    select(detected, "LV_lateral")
    click(detected.ui.acceptButton)
    select(detected, "apex")
    click(detected.ui.absentButton)
    assert (statuses(detected)["LV_lateral"], statuses(detected)["apex"]) == ("accepted", "absent")
    assert node.GetNumberOfDefinedControlPoints() == 5

    click(detected.ui.placeButton)
    views[0].click(place)

    assert statuses(detected)["apex"] == "corrected"
    assert node.GetNumberOfControlPoints() == node.GetNumberOfDefinedControlPoints() == 6
    assert np.linalg.norm(point(detected, "apex") - place) < 0.5


def test_detecting_again_keeps_edits_made_in_other_modules(detected):
    node = detected.correction.node
    node.SetNthControlPointPosition(1, 1, 2, 3)
    node.RemoveNthControlPoint(4)
    node.AddControlPoint([5, 5, 5], "my own")
    click(detected.ui.detectButton)
    assert (statuses(detected)["RV_insertion_inferior"], statuses(detected)["apex"]) == (
        "corrected",
        "absent",
    )
    assert [*point(detected, "RV_insertion_inferior"), *point(detected, "my own")] == [
        1,
        2,
        3,
        5,
        5,
        5,
    ]


@pytest.mark.parametrize(
    ("model", "titles"),
    [("cardiac-sax", ["Hough votes", "Surface"]), ("neck-ct", ["Posterior", "Min-marginal"])],
)
def test_maps_and_graph_are_made_on_demand_in_nodes_that_are_reused(
    model, titles, app, detector, views
):
    ui = detector.ui
    demo_volume(model)
    choose(ui.modelBox, model)
    click(ui.detectButton)
    label = next(iter(statuses(detector)))
    select(detector, label)
    plain = views[0].pixels()
    assert len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")) == 1

    choose(ui.mapBox, titles[0])
    ui.graphBox.checked = True
    nodes, overlay = node_ids(app), scan_nodes.find_derived("vtkMRMLScalarVolumeNode", "map")
    values = slicer.util.arrayFromVolume(overlay).copy()
    peak = transform(
        scan_nodes.index_to_lps(overlay),
        np.array(np.unravel_index(values.argmax(), values.shape)[::-1]),
    )
    assert np.linalg.norm(peak * FLIP - point(detector, label)) < 12
    assert overlay.GetName() == titles[0]
    tinted = np.any(views[0].pixels() != plain, axis=2)[:, :330].sum()
    ui.thresholdSlider.value = 80
    assert np.any(views[0].pixels() != plain, axis=2)[:, :330].sum() < tinted

    ui.allLandmarksBox.checked = True
    assert slicer.util.arrayFromVolume(overlay).sum() > values.sum()
    choose(ui.mapBox, titles[1])
    assert node_ids(app) == nodes
    lines = scan_nodes.find_derived("vtkMRMLModelNode", "graph").GetPolyData()
    assert lines.GetNumberOfLines() == len(points(detector)) - 1
    choose(ui.mapBox, "None")
    np.testing.assert_array_equal(views[0].pixels(), plain)


@pytest.mark.parametrize("name", ["p.mrk.json", "p.fcsv"])
def test_exports_are_in_world_coordinates_under_a_warp_set_after_detection(
    name, app, detected, tmp_path
):
    spline, corners = (
        vtk.vtkThinPlateSplineTransform(),
        200 * np.random.default_rng(0).normal(size=(8, 3)),
    )
    for setter, ends in (
        (spline.SetSourceLandmarks, corners),
        (spline.SetTargetLandmarks, corners + corners**2 / 9000 + 25),
    ):
        setter(listed := vtk.vtkPoints())
        for end in ends:
            listed.InsertNextPoint(end)
    spline.SetBasisToR()
    warp, expected = (
        app.scene.AddNewNodeByClass("vtkMRMLTransformNode"),
        [*map(spline.TransformPoint, points(detected))],
    )
    warp.SetAndObserveTransformToParent(spline)
    detected.correction.volume.SetAndObserveTransformNodeID(warp.GetID())
    select(detected, "mitral_centre")
    click(detected.ui.absentButton)
    app.dialogs.answer = tmp_path / name
    click(detected.ui.exportButton)

    read = app.scene.GetNodeByID(app.logics["Markups"].LoadMarkups(str(tmp_path / name)))
    np.testing.assert_allclose(
        slicer.util.arrayFromMarkupsControlPoints(read)[:5], expected[:5], atol=1e-3
    )
    assert read.GetNthControlPointPositionStatus(5) == read.PositionMissing


def test_a_saved_scene_reopens_and_correction_goes_on(app, detected, views, tmp_path):
    drag(detected, views[0], "RV_lateral", (10, -10))
    select(detected, "apex")
    click(detected.ui.acceptButton)
    choose(detected.ui.mapBox, "Surface")
    detected.ui.graphBox.checked = True
    table, saved = rows(detected.ui.landmarkTable), points(detected)
    assert app.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    app.scene.Clear()
    assert rows(detected.ui.landmarkTable) == []

    assert app.scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)

    assert rows(detected.ui.landmarkTable) == table
    np.testing.assert_allclose(points(detected), saved, atol=1e-9)
    drag(detected, views[0], "LV_lateral", (0, 12))
    assert sorted(statuses(detected).values()) == [
        "accepted",
        "corrected",
        "corrected",
        "found",
        "found",
        "found",
    ]
    np.testing.assert_allclose(point(detected, "RV_lateral"), saved[2], atol=1e-9)


def test_without_its_model_a_scene_keeps_points_and_takes_corrections(
    app, detector, views, tmp_path
):
    path = tmp_path / "mine.ldmodel"
    path.write_bytes(resource("Models", "cardiac-sax.ldmodel").read_bytes())
    model_shelf.add_model(path)
    demo_volume("cardiac-sax")
    click(detector.ui.detectButton)
    assert app.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    app.scene.Clear()
    path.unlink()
    assert app.scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    assert len(statuses(detector)) == 6
    drag(detector, views[0], "apex", (10, 0))
    assert statuses(detector)["apex"] == "corrected"
    assert "mine.ldmodel" in detector.ui.messageLabel.text


@pytest.mark.parametrize("what", ["scene", "volume", "points", "map"])
def test_deleting_in_mid_work_does_no_harm(what, app, detected, views):
    choose(detected.ui.mapBox, "Surface")
    select(detected, "apex")
    start = point(detected, "apex")
    views[0].grab_and_move(start, start + 3)
    correction, overlay = (
        detected.correction,
        scan_nodes.find_derived("vtkMRMLScalarVolumeNode", "map"),
    )
    if what == "scene":
        app.scene.Clear()
    else:
        app.scene.RemoveNode(
            {"volume": correction.volume, "points": correction.node, "map": overlay}[what]
        )
    views[0].mouse("LeftButtonRelease", start + 3)
    assert detected.ui.resultsFrame.visible == (what == "map")

    if what in ("scene", "volume"):
        demo_volume("cardiac-sax")
    click(detected.ui.detectButton)
    assert len(statuses(detected)) == 6


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("no scan", "Choose a scan"),
        ("nan", "not finite"),
        ("flat", "2D"),
        ("file", "truncated"),
        ("model", "not a LandmarkDetector"),
    ],
)
def test_errors_are_plain_and_leave_the_scene_as_it_was(fault, words, app, detector, tmp_path):
    if fault in ("nan", "flat"):
        slicer.util.addVolumeFromArray(
            np.full((4, 9, 9), np.nan) if fault == "nan" else np.ones((1, 9, 9))
        )
    app.dialogs.answer = tmp_path / "cut.nii.gz"
    app.dialogs.answer.write_bytes(resource("Demo", "cardiac-sax.nii.gz").read_bytes()[:5000])
    before = node_ids(app)
    click(
        {"file": detector.ui.loadScanButton, "model": detector.ui.openModelButton}.get(
            fault, detector.ui.detectButton
        )
    )
    assert words in detector.ui.messageLabel.text
    assert node_ids(app) == before


def shift_node(app, volume, kind="linear"):
    node = app.scene.AddNewNodeByClass("vtkMRMLTransformNode")
    shift = vtk.vtkTransform()
    shift.Translate(40, 0, 0)
    if kind == "warp":
        shift, field = vtk.vtkGridTransform(), vtk.vtkImageData()
        field.SetDimensions(2, 2, 2)
        field.AllocateScalars(vtk.VTK_DOUBLE, 3)
        field.GetPointData().GetScalars().Fill(0)
        field.GetPointData().GetScalars().FillComponent(0, 40)
        shift.SetDisplacementGridData(field)
    node.SetAndObserveTransformToParent(shift)
    volume.SetAndObserveTransformNodeID(node.GetID())


@pytest.mark.parametrize("kind", ["linear", "warp"])
@pytest.mark.parametrize("order", [["volume"], ["node"], ["node", "volume"], ["volume", "node"]])
def test_hardening_leaves_the_points_on_the_anatomy(order, kind, app, detected, views):
    drag(detected, views[0], "apex", (8, 0))
    expected = np.add(points(detected), (40, 0, 0))
    shift_node(app, detected.correction.volume, kind)
    for name in order:
        getattr(detected.correction, name).HardenTransform()
    np.testing.assert_allclose(points(detected), expected, atol=1e-3)

    click(detected.ui.detectButton)

    assert sorted(statuses(detected).values()) == ["corrected", *["found"] * 5]
    np.testing.assert_allclose(point(detected, "apex"), expected[4], atol=1e-3)
    np.testing.assert_allclose(points(detected), expected, atol=3)


def test_points_follow_a_new_origin_and_changed_voxels_ask_for_detection(app, detected, tmp_path):
    volume, before = detected.correction.volume, points(detected)
    volume.SetOrigin(np.add(volume.GetOrigin(), (100, 0, 0)))
    np.testing.assert_allclose(points(detected) - before, [(100, 0, 0)] * 6, atol=1e-6)

    slicer.util.updateVolumeFromArray(volume, np.roll(slicer.util.arrayFromVolume(volume), 8, 1))
    assert "has changed" in detected.ui.messageLabel.text
    app.dialogs.answer = tmp_path / "stale.csv"
    click(detected.ui.exportButton)
    assert not app.dialogs.answer.exists()
    click(detected.ui.detectButton)
    np.testing.assert_allclose(points(detected) - before, [(100, -14, 0)] * 6, atol=3)


def test_switching_scans_shows_that_scan_and_its_points_only(detected):
    first = detected.correction
    detected.ui.scanSelector.setCurrentNode(demo_volume("cardiac-sax")[0])
    click(detected.ui.detectButton)
    second = detected.correction
    detected.ui.scanSelector.setCurrentNode(first.volume)
    assert detected.correction is first
    assert (first.node.GetDisplayVisibility(), second.node.GetDisplayVisibility()) == (1, 0)
    layers = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    assert {layer.GetBackgroundVolumeID() for layer in layers} == {first.volume.GetID()}


def test_placing_that_is_given_up_changes_nothing(app, detected, views):
    drag(detected, views[0], "apex", (8, 0))
    before, table = points(detected), rows(detected.ui.landmarkTable)
    click(detected.ui.placeButton)
    views[0].mouse("MouseMove", before[4] + 9)
    app.logic.GetInteractionNode().SwitchToViewTransformMode()
    click(detected.ui.detectButton)
    np.testing.assert_array_equal(points(detected), before)
    assert rows(detected.ui.landmarkTable) == table


def test_renamed_and_added_points_are_exported(app, detected, tmp_path):
    detected.correction.node.SetNthControlPointLabel(4, "Apex")
    detected.correction.node.AddControlPoint([1, 2, 3], "my own")
    app.dialogs.answer = tmp_path / "all.csv"
    click(detected.ui.exportButton)
    assert list(read_markups(tmp_path / "all.csv"))[4:] == ["apex", "mitral_centre", "my own"]


@pytest.mark.parametrize("way", ["RemoveNthControlPoint", "SetNthControlPointPositionMissing"])
def test_a_deleted_point_is_absent_at_once_and_undo_brings_it_back(way, detected):
    node, before = detected.correction.node, point(detected, "apex")
    getattr(node, way)(node.GetControlPointIndexByLabel("apex"))
    assert statuses(detected)["apex"] == "absent"
    assert node.GetNumberOfDefinedControlPoints() == 5
    click(detected.ui.undoButton)
    assert statuses(detected)["apex"] == "found"
    np.testing.assert_allclose(point(detected, "apex"), before)
    node.RemoveAllControlPoints()
    assert (set(statuses(detected).values()), node.GetNumberOfControlPoints()) == ({"absent"}, 0)
