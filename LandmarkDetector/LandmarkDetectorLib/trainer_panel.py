"""The Landmark Trainer panel."""

from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from landmark_detector import Landmark, LandmarkError, template_names
from landmark_detector.background.worker import WorkerState
from landmark_detector.io.scans import as_file_name
from LandmarkDetectorLib import annotation, markups, model_shelf, views
from LandmarkDetectorLib.job import Job
from LandmarkDetectorLib.panel import Panel, chosen, fill_choices, fill_table, folder_in
from LandmarkDetectorLib.patient import current
from LandmarkDetectorLib.running import RunningJob
from LandmarkDetectorLib.trainer_logic import LandmarkTrainerLogic

_QUICK_EFFORT = 0.05


class TrainerPanel(Panel):
    def __init__(self, layout: Any, logic: LandmarkTrainerLogic) -> None:
        super().__init__(layout, "LandmarkTrainer.ui", logic)
        self.job = RunningJob(self, self._on_job)
        self._observed: list[tuple[Any, int]] = []
        self._followers: dict[Any, annotation.ListFollower] = {}
        ui = self.ui
        ui.pointsSelector.setMRMLScene(slicer.mrmlScene)
        self.on(ui.folderButton, "clicked()", self._choose_folder)
        self.on(ui.pointsSelector, "currentNodeChanged(vtkMRMLNode*)", self._take_up_points)
        self.on(ui.startButton, "clicked()", self._start_list)
        self.on(ui.landmarkTable, "cellClicked(int,int)", self._go_to_selected)
        self.on(ui.placeButton, "clicked()", self._place)
        self.on(ui.newLandmarkButton, "clicked()", self._add_landmark)
        self.on(ui.addCaseButton, "clicked()", self._add_case)
        self.on(ui.checkButton, "clicked()", lambda: self._start_worker(trains=False))
        self.on(ui.trainButton, "clicked()", lambda: self._start_worker(trains=True))
        self._offer_starts("")
        self._show_work(None)
        self.begin(
            folderEdit="text",
            startBox="item",
            pointsSelector="node",
            caseEdit="text",
            quickBox="checked",
        )

    def close(self) -> None:
        super().close()
        self._observe(None)
        for follower in self._followers.values():
            follower.close()
        self.job.cancel()

    def on_model_added(self, name: str) -> None:
        self._offer_starts(f"model:{name}")

    def on_enter(self) -> None:
        self._show_points()

    def _offer_starts(self, selected: str) -> None:
        choices = [(_("A new, empty list"), "new:"), (_("The data set's landmarks"), "dataset:")]
        choices += [
            (_("Template {name}").format(name=name), f"template:{name}")
            for name in template_names()
        ]
        choices += [
            (_("Points detected by {name}").format(name=Path(name).stem), f"model:{name}")
            for name in model_shelf.model_names()
        ]
        fill_choices(self.ui.startBox, choices, selected)

    def _folder(self) -> Path:
        return folder_in(self.ui.folderEdit, _("Choose a folder for the data set first."))

    def _points(self) -> Any:
        if node := self.ui.pointsSelector.currentNode():
            return node
        raise LandmarkError(_("Start a list of points first."))

    def _choose_folder(self) -> None:
        if name := qt.QFileDialog.getExistingDirectory(self.widget, _("The data set's folder")):
            self.ui.folderEdit.text = name

    def take_up_scan(self) -> None:
        volume = current.node
        self.ui.caseEdit.text = as_file_name(volume.GetName()) if volume else ""
        # Another scan's points must never be added with this one by oversight.
        self.ui.pointsSelector.setCurrentNode(next(reversed(markups.point_lists_in(volume)), None))
        self._take_up_points()

    def _take_up_points(self) -> None:
        self.ui.checkedBox.checked = False
        for gone in [volume for volume in self._followers if volume.GetScene() is None]:
            self._followers.pop(gone).close()
        volume = current.node
        if markups.point_lists_in(volume) and volume not in self._followers:
            self._followers[volume] = annotation.ListFollower(volume)
        self._observe(self.ui.pointsSelector.currentNode())
        self._show_points()

    def _observe(self, node: Any) -> None:
        for observed, tag in self._observed:
            observed.RemoveObserver(tag)
        names = (
            "PointAdded",
            "PointRemoved",
            "PointPositionDefined",
            "PointPositionUndefined",
            "PointEndInteraction",
        )
        events = [getattr(node, f"{name}Event") for name in names if node]
        self._observed = [
            (node, node.AddObserver(e, lambda *_event: self._show_points())) for e in events
        ]

    def _landmarks(self) -> tuple[Landmark, ...]:
        node, volume = self.ui.pointsSelector.currentNode(), current.node
        return annotation.landmarks_in(node, volume) if node and volume else ()

    def _show_points(self) -> None:
        node = self.ui.pointsSelector.currentNode()
        definitions = annotation.definitions_of(node) if node else {}
        states = {"absent": _("not placed"), "found": _("detected"), "doubtful": _("doubtful")}
        self.fill_landmark_table(
            self._landmarks(),
            lambda p: (p.label, states.get(p.status, _("placed")), definitions.get(p.label, "")),
        )
        self.mark(node, self.selected_label())

    def _start_list(self) -> None:
        volume = self.scan()
        kind, name = chosen(self.ui.startBox).split(":", 1)
        messages: tuple[str, ...] = ()
        if kind == "model":
            node, messages = self.logic.list_from_model(volume, name)
        elif kind == "dataset":
            node = self.logic.list_from_dataset(volume, self._folder())
        else:
            node = self.logic.list_from_template(volume, name)
        self.ui.pointsSelector.setCurrentNode(node)
        views.show_volume(volume, markups.world_points(volume, self._landmarks()))
        self.say(" ".join(messages), is_error=bool(messages))

    def _go_to_selected(self) -> None:
        selected = [point for point in self._landmarks() if point.label == self.selected_label()]
        for world in markups.world_points(current.node, selected):
            views.jump_to(self.scan(), world)
        self.mark(self.ui.pointsSelector.currentNode(), self.selected_label())

    def _place(self) -> None:
        """The selected point or, with none selected, the first that is not placed."""
        node, selected = self._points(), self.selected_label()
        unplaced = [point.label for point in self._landmarks() if point.position_lps_mm is None]
        label = selected or next(iter(unplaced), "")
        if not label:
            raise LandmarkError(_("Select the point to place, or add a landmark."))
        views.snap_to_slices(self.scan())
        markups.start_placing(node, label)
        self.say(_("Click in a view to place {label}.").format(label=label))

    def _add_landmark(self) -> None:
        annotation.add_landmark(self._points(), self.ui.newLandmarkEdit.text)
        self.ui.newLandmarkEdit.text = ""
        self.say("")

    def _add_case(self) -> None:
        ui, name = self.ui, as_file_name(self.ui.caseEdit.text)
        markups.stop_placing()
        count = self.logic.add_case(
            self._folder(),
            self.scan(),
            self._points(),
            name,
            overwrite=ui.replaceBox.checked,
            is_checked=ui.checkedBox.checked,
        )
        ui.replaceBox.checked = ui.checkedBox.checked = False
        self.say(_("Added {name} with {count} points.").format(name=name, count=count))

    def _start_worker(self, *, trains: bool) -> None:
        folder = self._folder()
        if trains:
            effort = _QUICK_EFFORT if self.ui.quickBox.checked else 1.0
            self.job.start(lambda: self.logic.start_training(folder, effort=effort))
        else:
            self.job.start(lambda: self.logic.start_checking(folder))

    def _on_job(self, job: Job) -> None:
        state = job.state
        self._show_work(state)
        if state.running:
            return
        if state.summary is None:
            self.say(
                state.error or _("Cancelled. No model was written."), is_error=bool(state.error)
            )
        elif "output" not in state.summary:
            text = _("{cases} cases, {labels} landmarks, {warnings} warnings.")
            self.say(
                text.format(
                    cases=state.summary["cases"],
                    labels=len(state.summary["labels"]),
                    warnings=len(state.warnings),
                )
            )
        else:
            output = Path(state.summary["output"])
            self._show_validation(state.summary, output)
            model_shelf.add_model(output)

    def _show_work(self, state: WorkerState | None) -> None:
        ui, running = self.ui, bool(state and state.running)
        ui.checkButton.enabled = ui.trainButton.enabled = ui.addCaseButton.enabled = not running
        ui.validationTable.visible = False
        lines = (
            [_("Warning: {text}").format(text=text) for text in state.warnings] + state.notes
            if state
            else []
        )
        ui.logText.visible = bool(lines)
        if ui.logText.plainText != "\n".join(lines):
            ui.logText.plainText = "\n".join(lines)

    def _show_validation(self, summary: dict[str, Any], output: Path) -> None:
        rows = [
            (
                label,
                *(f"{figures[key]:.3g}" for key in ("mean_mm", "median_mm", "max_mm")),
                f"{figures['share_within_radius90']:.0%}",
            )
            for label, figures in [(_("All"), summary), *summary["landmarks"].items()]
        ]
        fill_table(self.ui.validationTable, rows)
        self.ui.validationTable.visible = True
        text = _(
            "{name} is ready in Landmark Detector. Its mean error is {error:.3g} mm on {cases} "
            "scans, each scored by trees that never saw its subject."
        )
        self.say(text.format(name=output.stem, error=summary["mean_mm"], cases=summary["cases"]))
