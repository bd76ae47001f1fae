import numpy as np
import pytest
import SimpleITK as sitk
import slicer

from clicks import click, listed, point, points, select, statuses
from demo_scans import MOVE, RAS, add_demo, put_under
from landmark_detector import LandmarkError
from landmark_detector.core.geometry import affine, transform
from landmark_detector.io.markups import read_point_list
from landmark_detector.io.meshes import write_mesh
from LandmarkDetectorLib import curves, layers, markups, meshes, model_shelf, scan_nodes
from LandmarkDetectorLib.patient import current
from specimens import BUMPS, CREST, PATCH, mesh_specimen

NEAR_MM = 1.5


@pytest.fixture
def specimen(tmp_path):
    """Gives a specimen's file, and its true points in RAS."""

    def write(seed):
        scan, truth = mesh_specimen(seed)
        write_mesh(scan.surface, path := tmp_path / f"specimen{seed}.ply")
        return path, {label: place * RAS for label, place in truth.items()}

    return write


@pytest.fixture
def detected(detector, specimen, mesh_model_file):
    model_shelf.add_model(mesh_model_file)
    detector.load(specimen(1)[0])
    click(detector.ui.detectButton)
    return detector


def visible_meshes():
    return [node.GetName() for node in meshes.specimens() if node.GetDisplayVisibility()]


def crest_of(panel):
    [node] = curves.drawn_for(panel.correction.node)
    shown = slicer.util.arrayFromMarkupsControlPoints(node, world=True)
    np.testing.assert_allclose(shown, [point(panel, label) for label in CREST.labels], atol=1e-4)
    return node


def test_only_the_current_scan_shows_whether_it_is_a_mesh_or_a_volume(app, detector, specimen):
    volume = add_demo()
    detector.load(specimen(1)[0])
    first = current.node
    assert layers.shown_scans() == [first]
    second = app.logics["Models"].AddModel(str(specimen(2)[0]))
    assert detector.ui.scanSelector.currentNode() is second
    assert visible_meshes() == ["specimen2"]
    first.SetDisplayVisibility(True)
    assert (current.node, visible_meshes()) == (first, ["specimen1"])
    for mesh in (first, second):
        markups.new_point_list(mesh, "its points")
    layers.put_in_views(volume)
    assert (current.node, visible_meshes()) == (volume, [])
    detector.ui.scanSelector.setCurrentNode(second)
    assert layers.shown_scans() == [second]


def test_a_model_beside_a_volume_neither_takes_its_place_nor_is_hidden(app, detector, specimen):
    volume, other = add_demo(), add_demo()
    app.logics["Models"].AddModel(str(specimen(2)[0]))
    assert (current.node, layers.shown_scans()) == (volume, [volume])
    detector.ui.scanSelector.setCurrentNode(other)
    assert visible_meshes() == ["specimen2"]
    detector.load(specimen(1)[0])
    assert visible_meshes() == ["specimen1"]
    detector.ui.scanSelector.setCurrentNode(other)
    app.scene.RemoveNode(other)
    assert current.node is volume
    assert "specimen2" in visible_meshes()


def test_a_correction_ends_on_the_surface_and_the_curve_follows(detected, specimen, tmp_path):
    truth, before, node = specimen(1)[1], points(detected), detected.correction.node
    assert max(np.linalg.norm(point(detected, n) - truth[n]) for n in BUMPS) < NEAR_MM
    assert listed("vtkMRMLModelNode") == [current.node]
    assert crest_of(detected).GetLocked()
    assert not detected.ui.mapBox.enabled

    beside = point(detected, "crest-8") + 1
    node.SetNthControlPointPosition(node.GetControlPointIndexByLabel("crest-8"), *beside)
    node.InvokeEvent(node.PointEndInteractionEvent)
    nearest = meshes.scan_of(current.node).surface.nearest([beside * RAS])[0] * RAS
    assert statuses(detected)["crest-8"] == "corrected"
    np.testing.assert_allclose(point(detected, "crest-8"), nearest, atol=1e-6)
    crest_of(detected)
    detected.logic.export(node, tmp_path / "points.mrk.json")
    exported = read_point_list(tmp_path / "points.mrk.json")
    assert exported.curves == (CREST,)
    assert exported.semilandmarks >= detected.correction.result.semilandmarks > {PATCH[1]}
    click(detected.ui.undoButton)
    np.testing.assert_allclose(points(detected), before, atol=1e-6)
    crest_of(detected)


def test_a_curve_shows_with_its_scan_and_ends_with_its_points(app, detected, specimen):
    crest, first, node = crest_of(detected), current.node, detected.correction.node
    detected.load(specimen(2)[0])
    assert not crest.GetDisplayVisibility()
    detected.ui.scanSelector.setCurrentNode(first)
    assert crest.GetDisplayVisibility()
    app.scene.RemoveNode(node)
    assert not listed("vtkMRMLMarkupsCurveNode")


def test_the_camera_sees_the_chosen_point_from_outside(detected):
    put_under(current.node, MOVE)
    [camera] = slicer.util.getNodesByClass("vtkMRMLCameraNode")
    centre = points(detected)[: len(BUMPS)].mean(axis=0)
    select(detected, "crest-1")
    for label in BUMPS:
        select(detected, label)
        place = point(detected, label)
        towards, outward = np.subtract(camera.GetPosition(), place), place - centre
        np.testing.assert_allclose(camera.GetFocalPoint(), place, atol=1e-6)
        assert towards @ outward > 0.5 * np.linalg.norm(towards) * np.linalg.norm(outward)


def test_a_mesh_is_detected_in_its_true_shape_and_may_then_be_hardened(
    app, detector, mesh_model_file
):
    (scan, truth), stretch = mesh_specimen(1), MOVE @ affine(np.diag([2.0, 1.0, 0.7]))
    squashed = transform(np.linalg.inv(stretch), scan.surface.vertices_lps_mm * RAS) * RAS
    mesh = app.scene.AddNode(
        meshes.new_node(scan.surface.cleaned(squashed, scan.surface.triangles))
    )
    put_under(mesh, stretch)
    model_shelf.add_model(mesh_model_file)
    click(detector.ui.detectButton)
    before = points(detector)
    assert max(np.linalg.norm(point(detector, n) - truth[n] * RAS) for n in BUMPS) < NEAR_MM
    mesh.HardenTransform()
    np.testing.assert_allclose(points(detector), before, atol=1e-4)
    assert not detector.correction.is_stale
    assert "corrected" not in statuses(detector).values()
    crest_of(detector)


def test_a_saved_scene_keeps_the_mesh_its_pins_and_its_curve(app, detected, specimen, tmp_path):
    first = current.node
    detected.load(specimen(2)[0])
    detected.ui.scanSelector.setCurrentNode(first)
    detected.logic.accept(detected.correction.node, "chin")
    before = points(detected)
    assert app.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    assert not detected.correction.is_stale
    app.scene.Clear()
    assert app.scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    assert (current.node.GetName(), visible_meshes()) == ("specimen1", ["specimen1"])
    assert statuses(detected)["chin"] == "accepted"
    np.testing.assert_allclose(points(detected), before, atol=1e-4)
    detected.logic.correct(detected.correction.node, {"tail": point(detected, "tail") + 0.3})
    assert not detected.correction.messages
    crest_of(detected)


def test_a_moving_mesh_is_translucent_over_the_fixed_one(atlas, specimen, mesh_model_file):
    ui, (first, fixed_truth), (second, moving_truth) = atlas.ui, specimen(1), specimen(2)
    model_shelf.add_model(mesh_model_file)
    atlas.load(first)
    atlas.load(second, selector=ui.movingSelector)
    fixed, moving = current.node, ui.movingSelector.currentNode()
    display = moving.GetDisplayNode()
    own_colour = display.GetColor()
    click(ui.registerButton)
    for label, place in moving_truth.items():
        assert np.linalg.norm(scan_nodes.to_world_ras(moving, place * RAS) - fixed_truth[label]) < 3
    assert (current.node, len(visible_meshes())) == (fixed, 2)
    assert (display.GetColor(), display.GetOpacity()) == (markups.MOVING_COLOUR, 0.5)
    assert not any(b.enabled for b in (ui.refineButton, ui.segmentButton, ui.planesButton))
    with pytest.raises(LandmarkError, match="Refining needs a volume, and specimen1 is a mesh"):
        atlas.logic.start_refining()

    ui.scanSelector.setCurrentNode(moving)
    assert visible_meshes() == ["specimen2"]
    assert (display.GetColor(), display.GetOpacity()) == (own_colour, 1)
    click(ui.meanPoseButton)
    assert "mean pose" in moving.GetParentTransformNode().GetName()


def test_a_model_without_faces_gets_one_line(app, detector):
    app.scene.AddNewNodeByClass("vtkMRMLModelNode", "nothing")
    click(detector.ui.detectButton)
    assert detector.ui.messageLabel.text == "nothing: the mesh has no triangles"


def test_slices_load_only_with_a_voxel_size_that_was_given(app, detector, tmp_path):
    for number in range(6):
        pixels = np.full((8, 9), number, np.uint8)
        sitk.WriteImage(sitk.GetImageFromArray(pixels), tmp_path / f"slice{number}.png")
    app.dialogs.answer = tmp_path
    for app.dialogs.typed, words in (("", "need a voxel size"), ("fine", "positive number")):
        click(detector.ui.loadStackButton)
        assert words in detector.ui.messageLabel.text
        assert current.node is None
    app.dialogs.typed = "0.02,0.02,0.05"
    click(detector.ui.loadStackButton)
    np.testing.assert_allclose(current.node.GetSpacing(), (0.02, 0.02, 0.05))
