import json

import numpy as np
import pytest
import slicer

from clicks import choose, click, drag, rows, select, statuses
from landmark_detector import detect_cohort, read_landmarks
from landmark_detector.cohort.folder import OutputFolder
from landmark_detector.core.landmark import positions_of
from LandmarkDetectorLib import model_shelf
from released_study import MODEL, copy_study, retrain


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # The scene names its model by a relative path.
    return copy_study(tmp_path)


def open_scene(app, detector, study, name):
    """The saved statuses and positions of this scan's frames."""
    assert app.scene.ReadFromMRB(str(study / "scene.mrb"), True)
    volumes = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
    detector.ui.scanSelector.setCurrentNode(next(v for v in volumes if v.GetName() == name))
    return json.loads((study / "scene.json").read_text())[name]


def changed(detector, saved):
    """The frames and labels of the points that are not as they were saved."""
    return {
        (number, point.label)
        for number, (frame, was) in enumerate(zip(detector.correction.frames, saved, strict=True))
        for point in frame
        if [point.status, pytest.approx(point.position_lps_mm, abs=1e-6)] != was[point.label]
    }


@pytest.mark.parametrize("name", ["still", "cine"])
def test_with_the_same_model_points_reopen_and_follow(name, app, detector, views, study):
    saved = open_scene(app, detector, study, name)
    assert not changed(detector, saved)
    drag(detector, views[0], "top", (8, 0))
    assert {label for _, label in changed(detector, saved)} == {"top", "dark", "small", "bottom"}
    assert "not this model's" not in detector.ui.messageLabel.text


@pytest.mark.parametrize("name", ["still", "cine"])
@pytest.mark.parametrize("is_open_already", [False, True])
def test_with_a_new_model_only_detect_replaces_points(
    name, is_open_already, app, detector, atlas, views, study, stack_model
):
    ui = detector.ui
    if is_open_already:
        saved = open_scene(app, detector, study, name)
        choose(ui.mapBox, "Hough votes")
    retrain(study, stack_model)
    if not is_open_already:
        saved = open_scene(app, detector, study, name)
    detector.on_enter()
    choose(ui.mapBox, "Surface")
    app.dialogs.answer = study / "points.mrk.json"
    click(ui.exportButton)
    atlas.offer_models(MODEL)
    atlas.ui.scanSelector.setCurrentNode(detector.correction.volume)
    click(atlas.ui.measureButton)
    assert all(row[1] for row in rows(atlas.ui.measurementTable))
    assert not changed(detector, saved)
    exported = read_landmarks(study / "points.mrk.json")
    np.testing.assert_allclose(positions_of(exported), [saved[0][p.label][1] for p in exported])

    select(detector, "dark")
    click(ui.acceptButton)
    assert changed(detector, saved) == {(0, "dark")}
    assert detector.correction.landmarks[1].position_lps_mm == pytest.approx(saved[0]["dark"][1])
    assert "not this model's answer" in ui.messageLabel.text
    select(detector, "large")
    click(ui.unpinButton)
    drag(detector, views[0], "top", (8, 0))
    assert changed(detector, saved) == {(0, "dark"), (0, "large"), (0, "top")}

    click(ui.detectButton)
    assert changed(detector, saved) >= {(0, "small"), (0, "bottom")}
    assert (statuses(detector)["dark"], statuses(detector)["top"]) == ("accepted", "corrected")
    assert "not this model's" not in ui.messageLabel.text
    detected = detector.correction.landmarks[2]
    drag(detector, views[0], "top", (4, 0))
    assert detector.correction.landmarks[2].position_lps_mm != detected.position_lps_mm


def test_a_review_keeps_an_earlier_models_case_until_it_is_detected_again(
    app, detector, study, stack_model
):
    retrain(study, stack_model)
    detect_cohort(MODEL, ["scans"], "results", pictures=False, threads=1)
    folder, ui = OutputFolder(study / "results"), detector.ui
    old, new = (folder.record(case).model for case in ("moved", "untouched"))
    before = positions_of(read_landmarks("results/moved.mrk.json"))
    model_shelf.add_model(study / MODEL)
    app.dialogs.answer = study / "results"
    click(ui.cohortButton)
    row = [own[0] for own in rows(ui.caseTable)].index("moved")
    ui.caseTable.setCurrentCell(row, 0)
    assert old.title in rows(ui.caseTable)[row][2]

    select(detector, "dark")
    click(ui.acceptButton)
    accepted = read_landmarks("results/moved.mrk.json")
    assert accepted[1].status == "accepted"
    np.testing.assert_allclose(positions_of(accepted), before)
    assert folder.record("moved").model == old

    click(ui.detectButton)
    assert folder.record("moved").model == new
    assert new.title in rows(ui.caseTable)[row][2]
    click(ui.undoButton)
    assert folder.record("moved").model == old
