"""One click gives a heart's segmentation and its numbers, which follow edits and keep them."""

import csv
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

from clicks import choose, click, listed, rows
from demo_scans import DEMO, MOVE, TRUTH, add_demo, points_of, put_under
from landmark_detector import LandmarkError, detect_cine, load_model, read_scan
from landmark_detector.core.geometry import affine
from landmark_detector.core.resources import resource
from landmark_detector.heart.cine_labels import segment_cine
from landmark_detector.heart.function import cine_function
from landmark_detector.heart.tables import function_row, quantities, with_margin
from landmark_detector.segmentation.segment import segment
from LandmarkDetectorLib import cine_correction, scan_nodes, sequences
from LandmarkDetectorLib.cine_correction import correction_of
from LandmarkDetectorLib.scenarios import demo_volume
from phantoms import beating, write_cine

MODEL, LEFT, FRAMES = "cardiac-sax", "Left ventricle", 8


@pytest.fixture(scope="module")
def cine_file(tmp_path_factory):
    frames, _ = beating(sitk.ReadImage(DEMO), TRUTH, FRAMES)
    path = tmp_path_factory.mktemp("cine") / "cine.nrrd"
    return write_cine(path, frames, read_scan(DEMO).stored_grid)


@pytest.fixture
def cine(app, atlas, cine_file):
    volume = scan_nodes.load_volume(cine_file)
    return volume, run(app, atlas), sequences.browser_of(volume)


def run(app, atlas):
    click(atlas.ui.segmentButton)
    app.run_until(lambda: atlas.ui.segmentButton.enabled)
    assert atlas.ui.messageLabel.text.startswith("Segmented.")
    return atlas.ui.segmentationSelector.currentNode()


def key_of(node, name):
    return node.GetSegmentation().GetSegmentIdBySegmentName(name)


def mask(node, volume, name=LEFT):
    return slicer.util.arrayFromSegmentBinaryLabelmap(node, key_of(node, name), volume) > 0


def erase_a_slice(app, node, volume, name=LEFT):
    """With Segment Editor's own logic, which is returned."""
    editor, settings = slicer.vtkSlicerSegmentEditorLogic(), slicer.vtkMRMLSegmentEditorNode()
    editor.SetMRMLApplicationLogic(app.logic)
    editor.SetMRMLScene(app.scene)
    editor.SetSegmentEditorNode(app.scene.AddNode(settings))
    editor.SetSegmentationHistory(slicer.vtkSegmentationHistory())
    editor.SetSegmentationNode(node)
    editor.SetSourceVolumeNode(volume)
    editor.SetCurrentSegmentID(key_of(node, name))
    editor.UpdateReferenceGeometryImage()
    editor.ResetModifierLabelmapToDefault()
    editor.SaveStateForUndo()
    brush = editor.GetModifierLabelmap()
    extent = list(brush.GetExtent())
    extent[4] = extent[5] = int(mask(node, volume, name).sum(axis=(1, 2)).argmax())
    slicer.vtkOrientedImageDataResample.FillImage(brush, 1, extent)
    erase = editor.ModificationModeRemove
    editor.ModifySegmentByLabelmap(node, key_of(node, name), brush, erase, False, True)
    return editor


def numbers(atlas):
    return dict(rows(atlas.ui.functionTable))


def volumes(atlas):
    return {name: cells for name, *cells in rows(atlas.ui.volumeTable)}


def value(text):
    return float(text.split()[0])


def curve(chart):
    table = chart.GetNthPlotSeriesNode(0).GetTableNode()
    return slicer.util.arrayFromTableColumn(table, LEFT).copy()


def play(browser):
    browser.SetPlaybackActive(True)
    for _ in range(FRAMES):
        browser.SelectNextItem()
    browser.SetPlaybackActive(False)


def test_one_click_gives_what_the_library_does(app, atlas, cine, cine_file, tmp_path, monkeypatch):
    (volume, node, browser), ui, model = cine, atlas.ui, load_model(MODEL)
    detected = detect_cine(model, cine_file)
    frames = segment_cine(detected, model)
    function = cine_function(frames, beats=True)
    assert function.left.ef_percent.margin90
    assert numbers(atlas) == {
        own.title: f"{with_margin(own.estimate)} {own.unit}" for own in quantities(function)
    }
    assert ui.functionLabel.text.startswith(f"Status: {function.status}.")
    assert len(rows(ui.wallTable)) == 16
    assert 3 < float(rows(ui.wallTable)[7][1]) < 15
    left_ml = [own.left_ventricle.value for own in function.frames]
    np.testing.assert_allclose(curve(app.handed.chart), left_ml, rtol=1e-5)

    [left] = (number for number, name in frames[0].names.items() if name == LEFT)
    for number, frame in enumerate(frames):
        browser.SetSelectedItemNumber(number)
        np.testing.assert_array_equal(mask(node, volume), frame.labels == left)
        assert value(volumes(atlas)[LEFT][0]) == pytest.approx(left_ml[number], abs=0.06)
    click(ui.systoleButton)
    assert browser.GetSelectedItemNumber() == function.phases["end-systole"]

    # The points that the click found follow a correction, without a second detection.
    monkeypatch.delattr(cine_correction, "_detect")
    correction = correction_of(points_of(volume))
    correction.accept("apex")
    assert not any("not this model's" in text for text in correction.messages)

    for button, count in ((ui.exportWallButton, 16), (ui.exportCurveButton, FRAMES)):
        app.dialogs.answer = tmp_path / "table.csv"
        click(button)
        assert len(app.dialogs.answer.read_text().splitlines()) == count + 1
    click(ui.exportFunctionButton)
    [_, row] = csv.reader(app.dialogs.answer.read_text().splitlines())
    assert row == function_row("cine", function)
    click(ui.editButton)
    assert (app.handed.segmentation, app.handed.source) == (node, volume)


def test_an_edit_changes_the_numbers_and_outlasts_playing_points_and_clicks(app, atlas, cine):
    (volume, node, browser), ui, logic = cine, atlas.ui, atlas.logic
    click(ui.diastoleButton)
    full, before, plotted = browser.GetSelectedItemNumber(), numbers(atlas), curve(app.handed.chart)
    erase_a_slice(app, node, volume)
    edited = mask(node, volume)
    assert numbers(atlas) == before
    # Playing does not put the numbers off.
    app.run_until(lambda: play(browser) or numbers(atlas) != before, 20)
    after, edv = numbers(atlas), "LV end-diastolic volume"
    assert value(after[edv]) == pytest.approx(
        edited.sum() * np.prod(volume.GetSpacing()) / 1000, abs=0.06
    )
    assert {title for title, text in after.items() if "±" not in text} == {
        *(edv, "LV stroke volume", "LV ejection fraction")
    }
    assert f"Edited: frame {full}." in ui.functionLabel.text
    assert np.flatnonzero(curve(app.handed.chart) != plotted).tolist() == [full]

    correction, other = correction_of(points_of(volume)), (full + 2) % FRAMES
    for number in (full, other):
        browser.SetSelectedItemNumber(number)
        lower_the_base(correction)
    app.run_until(lambda: "click Segment" in ui.functionLabel.text, 20)
    unpinned = mask(node, volume)
    click(ui.segmentButton)
    browser.SetSelectedItemNumber(late := (full + 3) % FRAMES)
    erase_a_slice(app, node, volume, "Myocardium")
    browser.SetSelectedItemNumber(other)
    app.run_until(lambda: ui.segmentButton.enabled)

    assert listed("vtkMRMLSegmentationNode") == [node]
    assert logic.edited_frames(node) == sorted([full, late])
    assert "Kept as edited: frames {}, {}.".format(*sorted([full, late])) in ui.messageLabel.text
    assert "click Segment" not in ui.functionLabel.text
    assert mask(node, volume).sum() < 0.95 * unpinned.sum()
    play(browser)
    assert mask(node, volume).sum() < 0.95 * unpinned.sum()
    click(ui.diastoleButton)
    np.testing.assert_array_equal(mask(node, volume), edited)
    assert numbers(atlas)[edv] == after[edv]


def lower_the_base(correction):
    places = {own.label: np.array(own.position_lps_mm) for own in correction.landmarks}
    lowered = 0.75 * places["mitral_centre"] + 0.25 * places["apex"]
    correction.move({"mitral_centre": scan_nodes.to_world_ras(correction.volume, lowered)})


@pytest.mark.slicer_complains
def test_a_saved_scene_keeps_edits_margins_and_chosen_phases(app, atlas, cine, tmp_path, vtk_log):
    (volume, node, browser), ui = cine, atlas.ui
    click(ui.systoleButton)
    click(ui.setDiastoleButton)
    assert "two frames" in ui.messageLabel.text
    browser.SelectNextItem()
    chosen = browser.GetSelectedItemNumber()
    click(ui.setSystoleButton)
    erase_a_slice(app, node, volume)
    app.run_until(lambda: "Edited" in ui.functionLabel.text, 20)
    browser.SelectNextItem()

    def seen():
        return numbers(atlas), rows(ui.wallTable), volumes(atlas), ui.functionLabel.text

    saved = seen()
    assert app.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    app.scene.Clear()
    assert not (ui.functionFrame.visible or ui.volumeTable.visible or ui.functionLabel.visible)
    assert app.scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    assert seen() == saved
    node = run(app, atlas)
    assert (seen(), atlas.logic.edited_frames(node)) == (saved, [chosen])
    assert ui.systoleButton.text == f"End-systole: frame {chosen}"
    assert len(listed("vtkMRMLPlotChartNode")) == len(listed("vtkMRMLSegmentationNode")) == 1
    # Slicer says this of each point list in a sequence that it saves, and nothing else is allowed.
    lines = filter(None, vtk_log.GetOutput().splitlines())
    assert all("vtkMRMLMarkupsNode.cxx" in own or "GetUnitNode" in own for own in lines)


def test_the_numbers_and_contours_show_only_with_their_own_cine(app, atlas, cine):
    (volume, node, browser), ui = cine, atlas.ui
    before = numbers(atlas)
    ui.scanSelector.setCurrentNode(add_demo())
    browser.SelectNextItem()
    assert not (node.GetDisplayVisibility() or ui.functionFrame.visible or ui.volumeTable.visible)
    ui.scanSelector.setCurrentNode(volume)
    assert node.GetDisplayVisibility()
    assert (ui.functionFrame.visible, numbers(atlas)) == (True, before)

    wall, parent = rows(ui.wallTable), put_under(volume, MOVE)
    atlas.on_enter()
    assert node.GetParentTransformNode() is parent
    assert (numbers(atlas), rows(ui.wallTable)) == (before, wall)
    app.scene.RemoveNode(volume)
    assert not ui.functionFrame.visible


def test_a_single_volume_gets_its_volumes_and_an_undone_edit_its_margin(app, atlas):
    volume, ui = add_demo(), atlas.ui
    node, before = run(app, atlas), volumes(atlas)
    assert not ui.functionFrame.visible
    assert len(before) == 3
    assert all("±" in ml for ml, _ in before.values())
    editor = erase_a_slice(app, node, volume)
    app.run_until(lambda: volumes(atlas) != before, 20)
    edited = volumes(atlas)
    assert [name for name, (ml, _) in edited.items() if "±" not in ml] == [LEFT]
    assert edited[LEFT][1] == "corrected"
    assert run(app, atlas) is node
    assert ("kept as it is" in ui.messageLabel.text, volumes(atlas)) == (True, edited)
    editor.Undo()
    app.run_until(lambda: volumes(atlas) == before, 20)

    # A segment of one's own is an edit too, and takes nothing from those that it lies over.
    wall = slicer.vtkOrientedImageData()
    node.GetBinaryLabelmapRepresentation(key_of(node, "Myocardium"), wall)
    node.AddSegmentFromBinaryLabelmapRepresentation(wall, "Scar")
    app.run_until(lambda: "Scar" in volumes(atlas), 20)
    assert volumes(atlas)["Myocardium"][0] == before["Myocardium"][0]
    assert value(volumes(atlas)["Scar"][0]) == value(before["Myocardium"][0])
    assert atlas.logic.edited_frames(node) == [0]


def test_a_script_gets_true_volumes_under_a_transform_that_mends_the_scan(app):
    from LandmarkAtlas import LandmarkAtlasLogic

    logic, stretch = LandmarkAtlasLogic(), affine(np.diag([1.0, 1.0, 1.4]))
    volume = add_demo(np.linalg.inv(stretch))
    put_under(put_under(volume, stretch), MOVE)
    node, expected = logic.segment(volume, MODEL), segment(DEMO, model=load_model(MODEL))
    assert logic.volumes_ml(node) == pytest.approx(
        {name: expected.volumes_ml[number] for number, name in expected.names.items()}, rel=0.01
    )
    points = slicer.util.arrayFromMarkupsControlPoints(points_of(volume), world=True)
    ends = [points[list(TRUTH).index(label)] for label in ("apex", "mitral_centre")]
    centre = node.GetSegmentCenterRAS(key_of(node, LEFT))
    assert np.linalg.norm(centre - np.mean(ends, axis=0)) < 20
    with pytest.raises(LandmarkError, match="needs a cine"):
        logic.cardiac_function(node)


def test_a_scan_on_a_new_grid_gets_a_new_segmentation_and_the_edited_one_stays(app, atlas):
    volume = add_demo()
    old = run(app, atlas)
    erase_a_slice(app, old, volume)
    edited_ml = atlas.logic.volumes_ml(old)
    volume.SetOrigin(np.add(volume.GetOrigin(), 30))
    atlas.on_enter()
    assert "scan has changed" in atlas.ui.functionLabel.text
    new = run(app, atlas)
    assert "only hidden" in atlas.ui.messageLabel.text
    assert (old.GetDisplayVisibility(), new.GetDisplayVisibility()) == (0, 1)
    assert atlas.logic.volumes_ml(old) == edited_ml
    assert atlas.logic.volumes_ml(new)[LEFT] > edited_ml[LEFT]


def test_a_copy_and_another_models_segmentation_are_left_alone(app, atlas, tmp_path):
    volume, logic = add_demo(), atlas.logic
    node = logic.segment(volume, MODEL)
    copy, before = app.scene.AddNewNodeByClass("vtkMRMLSegmentationNode"), logic.volumes_ml(node)
    copy.CopyContent(node)
    copy.CopyReferences(node)
    lower_the_base(correction_of(points_of(volume)))
    assert logic.segment(volume, MODEL) is node
    lowered = logic.volumes_ml(node)
    assert logic.volumes_ml(copy) == before != lowered
    other = shutil.copy(resource("Models", f"{MODEL}.ldmodel"), tmp_path)
    assert logic.volumes_ml(logic.segment(volume, other)) == before
    assert logic.volumes_ml(node) == lowered


def test_a_frame_without_the_heart_stays_blank_and_the_others_count(app, atlas, tmp_path):
    frames, _ = beating(sitk.ReadImage(DEMO), TRUTH, FRAMES)
    frames[2] = np.random.default_rng(0).integers(0, 200, frames[2].shape)
    path = write_cine(tmp_path / "cine.nrrd", frames, read_scan(DEMO).stored_grid)
    browser = sequences.browser_of(scan_nodes.load_volume(path))
    node = run(app, atlas)
    browser.SetSelectedItemNumber(2)
    assert volumes(atlas)[LEFT] == ["", "doubtful"]
    assert np.flatnonzero(np.isnan(curve(app.handed.chart))).tolist() == [2]
    assert 15 < value(numbers(atlas)["LV ejection fraction"]) < 50
    assert atlas.logic.edited_frames(node) == []

    browser.SetSelectedItemNumber(
        emptied := atlas.logic.cardiac_function(node).phases["end-systole"]
    )
    node.GetSegmentation().RemoveAllSegments()
    app.run_until(lambda: not numbers(atlas)["LV ejection fraction"], 20)
    assert "not clear which segment" in atlas.ui.functionLabel.text
    assert atlas.logic.edited_frames(node) == [emptied]


def test_the_click_returns_before_the_work_and_cancel_leaves_nothing(app, atlas, cine_file):
    scan_nodes.load_volume(cine_file)
    click(atlas.ui.segmentButton)
    click(atlas.ui.cancelButton)
    app.run_until(lambda: atlas.ui.segmentButton.enabled)
    assert atlas.ui.messageLabel.text == "Cancelled."
    assert not listed("vtkMRMLSegmentationNode") + listed("vtkMRMLMarkupsNode")


def test_a_scan_whose_voxels_change_meanwhile_gets_nothing(atlas):
    volume = add_demo()
    job = atlas.logic.start_segmenting(volume, MODEL)
    slicer.util.arrayFromVolume(volume)[3] = 0
    with pytest.raises(LandmarkError, match="changed meanwhile"):
        job.wait()
    assert not listed("vtkMRMLSegmentationNode") + listed("vtkMRMLMarkupsNode")


def test_other_anatomy_is_refused_and_a_model_without_a_network_asks_for_atlases(app, atlas):
    ui, (volume, _) = atlas.ui, demo_volume("neck-ct")
    click(ui.segmentButton)
    app.run_until(lambda: ui.segmentButton.enabled)
    assert "recognise" in ui.messageLabel.text
    assert not listed("vtkMRMLSegmentationNode")
    choose(ui.modelBox, "neck-ct")
    assert not ui.atlasesFrame.visible
    click(ui.segmentButton)
    assert ("choose atlases" in ui.messageLabel.text, ui.atlasesFrame.visible) == (True, True)
    with pytest.raises(LandmarkError, match="no network"):
        atlas.logic.segment(volume, "neck-ct")
