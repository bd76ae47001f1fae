"""Go through the tutorial in the desktop application, and take its pictures.

Slicer --no-splash --exit-after-startup --python-script Testing/Slicer/desktop_tutorial.py

The modules must be installed. Slicer exits with 1 if a step fails or the log is not clean.
"""

import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import ctk
import numpy as np
import SampleData
import SimpleITK as sitk
import slicer

sys.path += [str(Path(__file__).parents[1]), str(Path(__file__).parent)]

from clicks import choose, click, point, rows, select, statuses
from demo_scans import DEMO, RAS, TRUTH
from landmark_detector.io.meshes import write_mesh
from LandmarkDetectorLib.scenarios import add_turned_cases
from phantoms import write_heart_atlases
from specimens import BUMPS, CREST, mesh_specimen

IMAGES = Path(__file__).parents[2] / "docs" / "images"


def wait(condition=None, seconds=600):
    deadline = time.monotonic() + (seconds if condition else 1)
    while time.monotonic() < deadline and not (condition and condition()):
        slicer.app.processEvents()
        time.sleep(0.02)
    assert condition is None or condition()


def four_up():
    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)


def enter(name):
    slicer.util.selectModule(name)
    wait()
    panel = slicer.util.getModuleWidget(name).panel
    return panel, panel.ui


def save(name):
    slicer.util.forceRenderAllViews()
    wait()
    picture = ctk.ctkWidgetsUtils.grabWidget(slicer.util.mainWindow())
    picture.save(str(IMAGES / f"{name}.jpg"), "JPG", 80)


@contextmanager
def paths_shortened(ui, home):
    """So that a picture shows no temporary folder."""
    edits = {edit: edit.text for edit in (ui.folderEdit, ui.cohortEdit, ui.resultsEdit)}
    for edit, text in edits.items():
        edit.blockSignals(True)
        edit.text = text.replace(str(home), "~")
    yield
    for edit, text in edits.items():
        edit.text = text
        edit.blockSignals(False)


def detect_and_correct():
    panel, ui = enter("LandmarkDetector")
    SampleData.downloadSample("CardiacShortAxisAverage")
    click(ui.detectButton)
    assert set(statuses(panel).values()) == {"found"}
    save("detect")

    slicer.mrmlScene.Clear()
    SampleData.downloadSample("NeckCTAverage")
    choose(ui.modelBox, "neck-ct")
    click(ui.detectButton)
    select(panel, "chin")
    wait()
    view = slicer.app.layoutManager().sliceWidget("Yellow")
    x, y, _ = view.sliceView().convertRASToXYZ(point(panel, "chin").tolist())
    start, end = (int(x), int(y)), (int(x) + 3, int(y) - 3)
    slicer.util.clickAndDrag(view, button=None, start=end, end=start)  # A press needs a hover.
    slicer.util.clickAndDrag(view, start=start, end=end)
    assert statuses(panel)["chin"] == "corrected"
    select(panel, "parotid_left")
    ui.evidenceSection.collapsed = False
    choose(ui.mapBox, "Min-marginal")
    ui.graphBox.checked = True
    save("evidence")
    choose(ui.mapBox, "None")
    ui.graphBox.checked, ui.evidenceSection.collapsed = False, True
    choose(ui.modelBox, "cardiac-sax")


def review(hearts):
    slicer.mrmlScene.Clear()
    _, ui = enter("LandmarkDetector")
    ui.cohortSection.collapsed = False
    ui.cohortEdit.text, ui.resultsEdit.text = str(hearts / "images"), str(hearts.parent / "results")
    click(ui.detectAllButton)
    wait(lambda: ui.detectAllButton.enabled)
    click(ui.acceptCaseButton)
    assert [row[1] for row in rows(ui.caseTable)].count("yes") == 1
    save("review")
    ui.cohortEdit.text = ui.resultsEdit.text = ""
    ui.resultsEdit.editingFinished()


def put_to_work(hearts):
    slicer.mrmlScene.Clear()
    panel, ui = enter("LandmarkAtlas")
    choose(ui.modelBox, "cardiac-sax")
    panel.load(DEMO)
    panel.load(hearts / "images" / "case 4.nrrd", selector=ui.movingSelector)
    choose(ui.kindBox, "Similarity")
    for button in (ui.measureButton, ui.registerButton, ui.planesButton):
        click(button)
    save("atlas")
    click(ui.segmentButton)
    wait(lambda: ui.segmentButton.enabled)
    assert len(rows(ui.volumeTable)) == 3
    (atlases := hearts.parent / "atlases").mkdir()
    write_heart_atlases(atlases, sitk.ReadImage(DEMO), TRUTH)
    ui.atlasesEdit.text = str(atlases)
    click(ui.segmentButton)
    wait(lambda: ui.segmentButton.enabled)
    assert len(rows(ui.volumeTable)) == 2
    for button in (ui.ahaButton, ui.meanPoseButton, ui.plotFramesButton):
        click(button)
        wait()
    four_up()


def train(hearts):
    slicer.mrmlScene.Clear()
    panel, ui = enter("LandmarkTrainer")
    panel.load(DEMO)
    ui.folderEdit.text, ui.quickBox.checked = str(hearts), True
    choose(ui.startBox, "Points detected by cardiac-sax")
    click(ui.startButton)
    click(ui.trainButton)
    wait(lambda: ui.trainButton.enabled)
    assert len(rows(ui.validationTable)) == 7
    ui.cohortSection.collapsed = ui.caseSection.collapsed = True
    ui.detailsSection.collapsed = False
    with paths_shortened(ui, hearts.parent):
        save("train")
    ui.cohortSection.collapsed = ui.caseSection.collapsed = False
    ui.detailsSection.collapsed = True


def train_and_detect(ui):
    for button in (ui.trainButton, ui.detectAllButton):
        click(button)
        wait(lambda: ui.trainButton.enabled)
    assert ui.acceptCaseButton.enabled, ui.messageLabel.text


def drag_in_3d(start, end):
    view = slicer.app.layoutManager().threeDWidget(0).threeDView()
    renderer, pixels = view.renderWindow().GetRenderers().GetFirstRenderer(), []
    view.forceRender()
    for place in (start, end):
        renderer.SetWorldPoint(*place, 1)
        renderer.WorldToDisplay()
        pixels.append(tuple(round(x) for x in renderer.GetDisplayPoint()[:2]))
    slicer.util.clickAndDrag(view, button=None, start=pixels[1], end=pixels[0], steps=2)
    slicer.util.clickAndDrag(view, start=pixels[0], end=pixels[1], steps=3)


def correct_and_accept(panel):
    """Drag the four points that are farthest off to their true places."""
    ui = panel.ui
    node, seed = ui.pointsSelector.currentNode(), int(ui.scanSelector.currentNode().GetName()[-1])
    truth = mesh_specimen(seed, semilandmarks=True)[1]

    def place_of(label):
        return np.array(node.GetNthControlPointPosition(node.GetControlPointIndexByLabel(label)))

    shown = [label for label, state in statuses(panel).items() if state != "not placed"]
    for label in sorted(shown, key=lambda n: np.linalg.norm(place_of(n) - truth[n] * RAS))[-4:]:
        select(panel, label)
        drag_in_3d(place_of(label), truth[label] * RAS)
    assert "placed" in statuses(panel).values()
    click(ui.acceptCaseButton)


def start_from_one_specimen(hearts):
    slicer.mrmlScene.Clear()
    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUp3DView)
    (sample := hearts.parent / "specimens").mkdir()
    for seed in range(8):
        write_mesh(mesh_specimen(seed, vertices=20000)[0].surface, sample / f"specimen{seed}.ply")
    panel, ui = enter("LandmarkTrainer")
    ui.folderEdit.text, ui.quickBox.checked = str(hearts.parent / "horned"), True
    ui.cohortEdit.text = str(sample)
    panel.load(sample / "specimen0.ply")
    choose(ui.startBox, "A new, empty list")
    click(ui.startButton)
    node, truth = ui.pointsSelector.currentNode(), mesh_specimen(0, semilandmarks=True)[1]
    for number, label in enumerate(BUMPS):
        ui.newLandmarkEdit.text = label
        click(ui.newLandmarkButton)
        node.SetNthControlPointPosition(number, *truth[label] * RAS)
    crest = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsCurveNode", "crest")
    for label in CREST.labels:
        crest.AddControlPoint(truth[label] * RAS)
    ui.semiSelector.setCurrentNode(crest)
    click(ui.semiButton)
    click(ui.addCaseButton)
    select(panel, "horn_left")
    with paths_shortened(ui, hearts.parent):
        save("first-specimen")

    train_and_detect(ui)
    for _ in range(2):
        correct_and_accept(panel)
    train_and_detect(ui)
    for _ in range(2):
        correct_and_accept(panel)
    click(ui.addReviewedButton)
    wait(lambda: ui.addReviewedButton.enabled)
    assert [row[1:3] for row in rows(ui.roundsTable)] == [["1", "2"], ["3", "2"]]
    select(panel, "crest-8")
    with paths_shortened(ui, hearts.parent):
        save("loop")
    results, dataset = ui.resultsEdit.text, ui.folderEdit.text
    exported = panel.logic.export_results(results, hearts.parent / "horned.tps", dataset)
    assert len(exported.specimens) == 8
    ui.cohortEdit.text = ui.folderEdit.text = ""
    four_up()


def main(hearts):
    slicer.util.mainWindow().resize(1400, 1000)
    slicer.util.setPythonConsoleVisible(False)
    slicer.util.setDataProbeVisible(False)
    four_up()
    wait()
    log, levels = slicer.app.errorLogModel(), []
    log.clear()
    log.connect("entryAdded(ctkErrorLogLevel::LogLevel)", levels.append)
    detect_and_correct()
    add_turned_cases(hearts, 5)
    for step in (review, put_to_work, train, start_from_one_specimen):
        step(hearts)
    wait()
    serious = [level for level in levels if level >= ctk.ctkErrorLogLevel.Warning]
    assert not serious, [log.logEntryDescription(row) for row in range(log.logEntryCount())]
    print(f"The tutorial is done. Of {len(levels)} log entries, none is a warning or an error.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name, "hearts"))
