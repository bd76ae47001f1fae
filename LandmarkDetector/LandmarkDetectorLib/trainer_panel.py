"""The Landmark Trainer panel."""

from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from landmark_detector import Landmark, LandmarkError, template_names
from landmark_detector.io.scans import as_file_name
from LandmarkDetectorLib import annotation, curves, markups, model_shelf, views
from LandmarkDetectorLib.correction import Correction
from LandmarkDetectorLib.loop_section import LoopSection
from LandmarkDetectorLib.panel import (
    Panel,
    chosen,
    fill_choices,
    least_sure_first,
)
from LandmarkDetectorLib.patient import current
from LandmarkDetectorLib.running import RunningJob
from LandmarkDetectorLib.train_section import TrainSection
from LandmarkDetectorLib.trainer_logic import LandmarkTrainerLogic

_DATASET = "LandmarkTrainer/folderEdit"


class TrainerPanel(Panel):
    def __init__(self, layout: Any, logic: LandmarkTrainerLogic) -> None:
        super().__init__(layout, "LandmarkTrainer.ui", logic)
        self.job = RunningJob(self)
        self.loop = LoopSection(self, self.job, self._show_case)
        self.training = TrainSection(self, self.job, self.loop)
        self._observed: list[tuple[Any, int]] = []
        self._followers: dict[Any, annotation.ListFollower] = {}
        ui = self.ui
        for selector in (ui.pointsSelector, ui.semiSelector):
            selector.setMRMLScene(slicer.mrmlScene)
        ui.folderEdit.text = qt.QSettings().value(_DATASET, "")
        self.on(ui.folderEdit, "textChanged(QString)", self._take_up_dataset)
        self.on(ui.folderButton, "clicked()", self._choose_folder)
        self.on(ui.pointsSelector, "currentNodeChanged(vtkMRMLNode*)", self._take_up_points)
        self.on(ui.startButton, "clicked()", self._start_list)
        self.on(ui.landmarkTable, "cellClicked(int,int)", self._go_to_selected)
        self.on(ui.placeButton, "clicked()", self._place)
        self.on(ui.landmarkTable, "itemSelectionChanged()", self._go_to_selected)
        self.on(ui.absentButton, "clicked()", self._mark_absent)
        self.on(ui.undoButton, "clicked()", self._undo)
        self.on(ui.semiButton, "clicked()", self._add_semilandmarks)
        self.on(ui.newLandmarkButton, "clicked()", self._add_landmark)
        self.on(ui.addCaseButton, "clicked()", self._add_case)
        self._offer_starts("")
        self.on_scene(slicer.mrmlScene.NodeRemovedEvent, Correction.close_removed)
        self.begin(
            folderEdit="text",
            startBox="item",
            pointsSelector="node",
            caseEdit="text",
            quickBox="checked",
            networkBox="checked",
            spacingEdit="text",
            cohortEdit="text",
            cohortSpacingEdit="text",
            resultsEdit="text",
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
        self.loop.show_rounds()

    def on_choices_restored(self) -> None:
        self.loop.take_up_results()
        self.loop.show_rounds()

    def _take_up_dataset(self) -> None:
        qt.QSettings().setValue(_DATASET, self.ui.folderEdit.text)
        self.loop.take_up_dataset()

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

    @property
    def _correction(self) -> Correction | None:
        """If the list is a model's answer, as that of a case under review is."""
        return Correction.live.get(self.ui.pointsSelector.currentNode())

    def _show_case(self, correction: Correction) -> None:
        volume = correction.volume
        current.choose(volume)
        self.ui.pointsSelector.setCurrentNode(correction.node)
        self.ui.caseSection.collapsed = True
        correction.listeners[self] = partial(self.attempt, self._show_points)
        self._show_points()
        views.show_volume(volume, markups.world_points(volume, correction.landmarks))
        self.ui.landmarkTable.setCurrentCell(0, 0)
        self._go_to_selected()
        self.say(_("Drag the points that are wrong, then accept the case."))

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
            (node, node.AddObserver(e, lambda *_event: self._on_edited())) for e in events
        ]

    def _on_edited(self) -> None:
        node, correction = self.ui.pointsSelector.currentNode(), self._correction
        if not (correction and self in correction.listeners):
            self._show_points()
        if node and not correction and not slicer.mrmlScene.IsBatchProcessing():
            curves.draw(node)

    def _landmarks(self) -> tuple[Landmark, ...]:
        node, volume = self.ui.pointsSelector.currentNode(), current.node
        return annotation.landmarks_in(node, volume) if node and volume else ()

    def _show_points(self) -> None:
        node = self.ui.pointsSelector.currentNode()
        definitions = annotation.definitions_of(node) if node else {}
        states = {"absent": _("not placed"), "found": _("detected"), "doubtful": _("doubtful")}
        placed = _("placed")
        landmarks, correction = self._landmarks(), self._correction
        self.ui.undoButton.enabled = bool(correction and correction.can_undo)
        self.loop.on_points_changed()
        self.fill_landmark_table(
            least_sure_first(landmarks) if correction else landmarks,
            lambda p: (p.label, states.get(p.status, placed), definitions.get(p.label, "")),
        )
        self.mark(node, self.selected_label())

    def _start_list(self) -> None:
        volume = self.scan()
        kind, name = chosen(self.ui.startBox).split(":", 1)
        messages: tuple[str, ...] = ()
        if kind == "model":
            node, messages = self.logic.list_from_model(volume, name)
        elif kind == "dataset":
            node = self.logic.list_from_dataset(volume, self.loop.dataset())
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

    def _mark_absent(self) -> None:
        node, label = self._points(), self.selected_label()
        if not label:
            raise LandmarkError(_("Select a point first."))
        markups.stop_placing()
        if correction := self._correction:
            correction.mark_absent(label)
        else:
            markups.write_landmarks(node, None, [Landmark(label, "absent", pinned=True)])
        self._on_edited()

    def _undo(self) -> None:
        if correction := self._correction:
            markups.stop_placing()
            correction.undo()
            self._show_points()

    def _add_semilandmarks(self) -> None:
        source = self.ui.semiSelector.currentNode()
        markups.stop_placing()
        count = self.logic.add_semilandmarks(self.scan(), self._points(), source)
        self._show_points()
        text = _("Added {count} semi-landmarks from {name}.")
        self.say(text.format(count=count, name=source.GetName()))

    def _add_landmark(self) -> None:
        annotation.add_landmark(self._points(), self.ui.newLandmarkEdit.text)
        self.ui.newLandmarkEdit.text = ""
        self.say("")

    def _add_case(self) -> None:
        ui, name = self.ui, as_file_name(self.ui.caseEdit.text)
        markups.stop_placing()
        count = self.logic.add_case(
            self.loop.dataset(),
            self.scan(),
            self._points(),
            name,
            overwrite=ui.replaceBox.checked,
            is_checked=ui.checkedBox.checked,
        )
        ui.replaceBox.checked = ui.checkedBox.checked = False
        self.say(_("Added {name} with {count} points.").format(name=name, count=count))
