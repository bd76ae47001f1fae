import shutil

import numpy as np
import pytest
import slicer

from clicks import click, listed, rows, select, statuses
from demo_scans import RAS, own_list
from landmark_detector import Progress, load_dataset
from landmark_detector.cohort.rounds import record_training
from landmark_detector.core.curves import Curve
from landmark_detector.io.meshes import write_mesh
from LandmarkDetectorLib.patient import current
from specimens import BUMPS, CREST, PATCH, mesh_specimen, write_mesh_dataset


@pytest.fixture
def sample(tmp_path):
    (folder := tmp_path / "sample").mkdir()
    for seed in range(3):
        write_mesh(mesh_specimen(seed)[0].surface, folder / f"specimen{seed}.ply")
    return folder


def test_a_curve_and_a_patch_go_with_the_first_case(app, trainer, sample, tmp_path):
    ui, truth = trainer.ui, mesh_specimen(0, semilandmarks=True)[1]
    ui.folderEdit.text = str(tmp_path / "set")
    trainer.load(sample / "specimen0.ply")
    ui.pointsSelector.setCurrentNode(own_list((label, truth[label]) for label in BUMPS))
    crest = app.scene.AddNewNodeByClass("vtkMRMLMarkupsCurveNode", "crest")
    flank = own_list(("", truth[label]) for label in PATCH)
    flank.SetName("flank")
    for label in CREST.labels:
        crest.AddControlPoint(truth[label] * RAS)
    for node in (crest, flank, crest):
        ui.semiSelector.setCurrentNode(node)
        click(ui.semiButton)
        crest.RemoveNthControlPoint(crest.GetNumberOfControlPoints() - 1)
    click(ui.addCaseButton)

    dataset, shorter = load_dataset(tmp_path / "set"), CREST.labels[:-2]
    assert dataset.curves == (Curve("crest", shorter),)
    assert dataset.semilandmarks == {*shorter, *PATCH}
    np.testing.assert_allclose(
        dataset.cases[0].points_in_order(PATCH), [truth[label] for label in PATCH], atol=0.1
    )


def test_a_round_reviews_the_rest_and_shows_its_error_after_a_restart(
    app, sample, mesh_model, mesh_model_file, tmp_path
):
    dataset = write_mesh_dataset(tmp_path / "set", [0], semilandmarks=True)
    widget = app.open_module("LandmarkTrainer")
    trainer, ui = widget.panel, widget.panel.ui
    ui.folderEdit.text, app.dialogs.answer = str(dataset), sample
    click(ui.cohortButton)
    click(ui.detectAllButton)
    assert ui.messageLabel.text == "Train a model on this data set first."
    shutil.copy(mesh_model_file, model := tmp_path / "first.ldmodel")
    record_training(dataset, model, mesh_model, Progress())
    click(ui.detectAllButton)
    app.run_until(lambda: ui.detectAllButton.enabled)
    assert {row[0] for row in rows(ui.caseTable)} == {"specimen1", "specimen2"}

    name, node = current.node.GetName(), ui.pointsSelector.currentNode()
    select(trainer, "tail")
    click(ui.absentButton)
    assert statuses(trainer)["tail"] == "not placed"
    click(ui.undoButton)
    index = node.GetControlPointIndexByLabel("chin")
    node.SetNthControlPointPosition(index, *np.add(node.GetNthControlPointPosition(index), 1))
    node.InvokeEvent(node.PointEndInteractionEvent)
    left = slicer.util.arrayFromMarkupsControlPoints(node) * RAS
    click(ui.acceptCaseButton)
    assert current.node.GetName() != name
    assert len(listed("vtkMRMLModelNode")) == len(listed("vtkMRMLMarkupsCurveNode")) == 1
    click(ui.addReviewedButton)
    app.run_until(lambda: ui.addReviewedButton.enabled)
    app.dialogs.answer = tmp_path / "sample.tps"
    click(ui.exportResultsButton)
    assert (tmp_path / "sample.tps").read_text().count("ID=specimen") == 3
    widget.cleanup()
    app.scene.Clear()

    widget = app.open_module("LandmarkTrainer")
    ui = widget.panel.ui
    found = mesh_model.detect(sample / f"{name}.ply").points_lps_mm
    error = f"{np.linalg.norm(found - left, axis=1).mean():.3g} mm"
    assert [row[:4] for row in rows(ui.roundsTable)] == [["first", "1", "1", error]]
    assert [row[1] for row in rows(ui.caseTable)] == ["yes", ""]
    assert load_dataset(dataset).curves == (CREST,)
    widget.cleanup()
