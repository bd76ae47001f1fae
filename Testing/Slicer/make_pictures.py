"""Draw the tutorial's pictures, and the icons that derive from other files.

python Testing/Slicer/make_pictures.py
"""

import tempfile
from pathlib import Path

import numpy as np
import slicer
from PIL import Image

from clicks import choose, click, drag, select
from stand_in.application import Application
from stand_in.slice_view import SliceView, ThreeDView

ROOT = Path(__file__).parents[2]
ICONS, SIZE = ROOT / "Resources" / "Icons", (380, 380)


def main(folder):
    app = Application()
    planes = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
    views = [SliceView(app.logic, name, plane, SIZE) for name, plane in planes.items()]
    views.insert(1, ThreeDView(app.logic, SIZE))
    detector = app.open_module("LandmarkDetector")
    from LandmarkDetectorLib.hosting import load_demo
    from LandmarkDetectorLib.scenarios import add_turned_cases

    def save(widget, name):
        for _ in range(3):
            app.qt.QApplication.processEvents()
        widget.parent.grab().save(str(folder / "panel.png"))
        panel = Image.open(folder / "panel.png")
        page = Image.new("RGB", (panel.width + 2 * SIZE[0], max(panel.height, 2 * SIZE[1])))
        page.paste(panel)
        for number, view in enumerate(views):
            corner = (panel.width + number % 2 * SIZE[0], number // 2 * SIZE[1])
            page.paste(Image.fromarray(view.pixels()), corner)
        page.save(ROOT / "docs" / "images" / f"{name}.jpg", quality=88)

    def look_from_above():
        for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
            camera.SetPosition(*np.add(camera.GetFocalPoint(), (220, 520, 380)))
            camera.ResetClippingRange()

    def show(model):
        app.scene.Clear()
        load_demo(model)
        Image.fromarray(views[0 if model == "cardiac-sax" else 3].pixels()).convert("L").resize(
            (128, 128)
        ).save(ICONS / f"{model}.png")
        choose(ui.modelBox, model)
        click(ui.detectButton)
        look_from_above()

    panel, ui = detector.panel, detector.panel.ui
    app.qt.QIcon(str(ICONS / "LandmarkDetector.svg")).pixmap(128, 128).save(
        str(ICONS / "LandmarkDetector.png")
    )
    show("cardiac-sax")
    save(detector, "detect")
    show("neck-ct")
    drag(panel, views[3], "chin", (3, -3))
    select(panel, "parotid_left")
    ui.evidenceSection.collapsed = False
    choose(ui.mapBox, "Min-marginal")
    ui.graphBox.checked = True
    save(detector, "evidence")

    app.scene.Clear()
    add_turned_cases(folder / "hearts", 5)
    app.scene.Clear()
    atlas = app.open_module("LandmarkAtlas")
    ui = atlas.panel.ui
    load_demo("cardiac-sax")
    atlas.panel.load(folder / "hearts" / "images" / "case 4.nrrd", selector=ui.movingSelector)
    click(ui.measureButton)
    choose(ui.kindBox, "Similarity")
    click(ui.registerButton)
    click(ui.planesButton)
    look_from_above()
    save(atlas, "atlas")

    app.scene.Clear()
    trainer = app.open_module("LandmarkTrainer")
    ui = trainer.panel.ui
    load_demo("cardiac-sax")
    ui.folderEdit.text, ui.quickBox.checked = str(folder / "hearts"), True
    choose(ui.startBox, "Points detected by cardiac-sax")
    click(ui.startButton)
    click(ui.trainButton)
    app.run_until(lambda: ui.trainButton.enabled)
    ui.folderEdit.text = "~/hearts"
    save(trainer, "train")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
