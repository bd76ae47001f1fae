"""What is shown, measured and segmented belongs to the current scan."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

from clicks import choose, click, listed, rows, statuses
from demo_scans import DEMO, MOVE, TRUTH, add_demo, points_of
from landmark_detector.core.geometry import affine
from LandmarkDetectorLib import layers
from LandmarkDetectorLib.scenarios import demo_volume
from phantoms import write_heart_atlases

LARGER = affine(np.eye(3) * 1.15)


def foregrounds():
    return {layer.GetForegroundVolumeID() for layer in layers.composites()}


@pytest.fixture
def segmenting(atlas, tmp_path):
    write_heart_atlases(tmp_path, sitk.ReadImage(DEMO), TRUTH)
    atlas.ui.atlasesEdit.text = str(tmp_path)
    volume = add_demo()
    click(atlas.ui.segmentButton)
    return volume


@pytest.mark.parametrize("what", ["scene", "scan"])
def test_a_job_ends_with_its_scan(what, app, atlas, segmenting):
    job = atlas.job.job
    app.scene.Clear() if what == "scene" else app.scene.RemoveNode(segmenting)
    add_demo(LARGER)
    app.run_until(lambda: atlas.ui.segmentButton.enabled, 5)
    assert (job.state.running, job.result) == (False, None)
    assert not listed("vtkMRMLSegmentationNode")
    assert not rows(atlas.ui.volumeTable)


def test_a_late_result_waits_for_its_own_scan(app, atlas, detector, segmenting):
    detector.load(DEMO)
    other = detector.ui.scanSelector.currentNode()
    app.run_until(lambda: atlas.ui.segmentButton.enabled)
    [node] = listed("vtkMRMLSegmentationNode")
    assert atlas.ui.messageLabel.text.startswith(f"{segmenting.GetName()}: ")
    for scan, is_own in ((other, False), (segmenting, True), (other, False), (segmenting, True)):
        detector.ui.scanSelector.setCurrentNode(scan)
        assert bool(node.GetDisplayVisibility()) == bool(rows(atlas.ui.volumeTable)) == is_own

    detector.ui.scanSelector.setCurrentNode(other)
    atlas.ui.segmentationSelector.setCurrentNode(node)
    assert not rows(atlas.ui.volumeTable)
    click(atlas.ui.ahaButton)
    assert "another scan" in atlas.ui.messageLabel.text
    detector.ui.scanSelector.setCurrentNode(segmenting)
    app.scene.RemoveNode(segmenting)
    assert not node.GetDisplayVisibility()
    assert not rows(atlas.ui.volumeTable)


def test_a_scan_that_is_moved_meanwhile_gets_no_segmentation(app, atlas, segmenting):
    segmenting.SetOrigin(np.add(segmenting.GetOrigin(), 30))
    app.run_until(lambda: atlas.ui.segmentButton.enabled)
    assert "changed meanwhile" in atlas.ui.messageLabel.text
    assert not listed("vtkMRMLSegmentationNode")


def test_every_panel_goes_by_the_scan_in_the_views(atlas, detector, trainer):
    first, second = add_demo(), add_demo(LARGER)

    def length():
        click(atlas.ui.measureButton)
        return float(rows(atlas.ui.measurementTable)[0][1].split()[0])

    small = length()
    detector.ui.scanSelector.setCurrentNode(second)
    assert rows(atlas.ui.measurementTable)[0][1] == ""
    assert length() > 1.08 * small
    for scan in (first, second):
        for layer in layers.composites():  # As Slicer's own readers and selectors do.
            layer.SetBackgroundVolumeID(scan.GetID())
        assert {own.ui.scanSelector.currentNode() for own in (atlas, detector, trainer)} == {scan}
        shown = [node for node in listed("vtkMRMLMarkupsNode") if node.GetDisplayVisibility()]
        assert len(shown) == 3
        assert {node.GetNodeReference("LandmarkDetector.Volume") for node in shown} == {scan}


def test_atlas_goes_on_with_the_model_that_the_scan_was_detected_with(atlas, detector):
    demo_volume("neck-ct")
    choose(detector.ui.modelBox, "neck-ct")
    click(detector.ui.detectButton)
    atlas.on_enter()
    click(atlas.ui.measureButton)
    assert rows(atlas.ui.measurementTable)[0][0] == "Width between the condyles"


@pytest.mark.parametrize("deletes_fixed", [False, True])
def test_an_overlay_stays_with_its_fixed_scan(deletes_fixed, app, atlas, detector):
    fixed, moving = add_demo(), add_demo(MOVE)
    atlas.ui.movingSelector.setCurrentNode(moving)
    click(atlas.ui.registerButton)
    ours, theirs = (points_of(scan).GetDisplayNode() for scan in (fixed, moving))
    assert ours.GetSelectedColor() != theirs.GetSelectedColor()
    if deletes_fixed:
        app.scene.RemoveNode(fixed)
    detector.load(DEMO)
    assert foregrounds() == {None}
    assert (ours.GetVisibility(), theirs.GetVisibility()) == (0, 0)
    assert not atlas.ui.residualsFrame.visible
    detector.ui.scanSelector.setCurrentNode(moving)
    assert ours.GetSelectedColor() == theirs.GetSelectedColor()
    if not deletes_fixed:
        detector.ui.scanSelector.setCurrentNode(fixed)
        assert foregrounds() == {moving.GetID()}
        assert atlas.ui.residualsFrame.visible


def test_a_foreground_that_the_user_chose_is_left_alone(detector):
    _, second, other = add_demo(), add_demo(), add_demo()
    for layer in layers.composites():
        layer.SetForegroundVolumeID(other.GetID())
    detector.ui.scanSelector.setCurrentNode(second)
    assert foregrounds() == {other.GetID()}


def test_a_saved_scene_keeps_each_panels_choices(app, atlas, detector, trainer, tmp_path):
    add_demo().SetName("moving")
    detector.ui.scanSelector.setCurrentNode(demo_volume("neck-ct")[0])

    def pick(model, fusion, start, value, is_on, text):
        choose(detector.ui.modelBox, model)
        choose(atlas.ui.fusionBox, fusion)
        choose(trainer.ui.startBox, start)
        detector.ui.opacitySlider.value, trainer.ui.quickBox.checked = value, is_on
        trainer.ui.folderEdit.text = text

    def picked():
        boxes = (detector.ui.modelBox, atlas.ui.fusionBox, trainer.ui.startBox)
        values = detector.ui.opacitySlider.value, trainer.ui.quickBox.checked
        return (*(box.currentText for box in boxes), *values, trainer.ui.folderEdit.text)

    wanted = ("neck-ct", "Majority vote", "Template neck-ct", 35, True, 'C:\\a "b"; c%20 é')
    pick(*wanted)
    click(detector.ui.detectButton)
    choose(detector.ui.mapBox, "Posterior")
    assert app.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    app.scene.Clear()
    pick("cardiac-sax", "Patches", "A new, empty list", 60, False, "")

    assert app.scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)

    assert picked() == wanted
    assert (len(statuses(detector)), detector.ui.mapBox.currentText) == (10, "Posterior")
    assert atlas.ui.movingSelector.currentNode().GetName() == "moving"
    later = app.open_module("LandmarkTrainer")
    assert later.panel.ui.scanSelector.currentNode().GetName() == "neck-ct"
    assert later.panel.ui.folderEdit.text == wanted[-1]
    later.cleanup()
    assert slicer.util.getModuleLogic("LandmarkTrainer") is later.logic
