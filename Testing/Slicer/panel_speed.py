"""The panels' part of `benchmarks/every_feature.py`. Three views are drawn, in software."""

from clicks import click, point, select, statuses
from stand_in.application import Application
from stand_in.slice_view import SliceView


class Panels:
    def __init__(self):
        self.app = app = Application()
        planes = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
        self.views = [
            SliceView(app.logic, name, plane, (512, 512)) for name, plane in planes.items()
        ]
        self.detector, self.trainer, self.atlas = (
            app.open_module(f"Landmark{name}").panel for name in ("Detector", "Trainer", "Atlas")
        )

    def steps(self, given):
        """Each feature's name, and the clicks to time. What lies between them prepares those."""
        app, panel, ui = self.app, self.detector, self.detector.ui

        def drawn(action, *arguments):
            return lambda: (action(*arguments), [view.pixels() for view in self.views])

        def job(button):
            return lambda: (click(button), app.run_until(lambda: button.enabled, 900))

        app.scene.Clear()
        yield "Reading", drawn(panel.load, given.scan)
        scan = ui.scanSelector.currentNode()
        yield "Detection", drawn(click, ui.detectButton)
        select(panel, "apex")
        start = point(panel, "apex")
        self.views[0].grab_and_move(start, start + 4)
        yield "Pins", drawn(self.views[0].mouse, "LeftButtonRelease", start + 4)
        assert statuses(panel)["apex"] == "corrected"
        yield "Maps", drawn(setattr, ui.mapBox, "currentIndex", 1)
        ui.mapBox.currentIndex = 0

        atlas = self.atlas.ui
        atlas.scanSelector.setCurrentNode(scan)
        self.atlas.load(given.moving, selector=atlas.movingSelector)
        yield "Registration", drawn(click, atlas.registerButton)
        atlas.atlasesEdit.text = str(given.atlases.resolve())
        yield "Segmentation", job(atlas.segmentButton)
        assert atlas.volumeTable.rowCount == 3

        app.scene.Clear()
        yield "Cine", drawn(lambda: (panel.load(given.cine), click(ui.detectButton)))
        app.scene.Clear()
        ui.cohortEdit.text, ui.resultsEdit.text = str(given.dataset), str(given.out / "panel")
        yield "Cohort", job(ui.detectAllButton)
        assert ui.caseTable.rowCount
        self.trainer.ui.folderEdit.text, self.trainer.ui.quickBox.checked = str(given.dataset), True
        yield "Training", job(self.trainer.ui.trainButton)
        assert any(given.dataset.glob("models/*"))
        ui.modelBox.currentIndex = self.atlas.ui.modelBox.currentIndex = 0
