"""The part of the Landmark Trainer panel that checks a data set and trains on it."""

from functools import partial
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from LandmarkDetectorLib import model_shelf
from LandmarkDetectorLib.job import Job
from LandmarkDetectorLib.loop_section import LoopSection
from LandmarkDetectorLib.panel import Panel, fill_table, spacing_in
from LandmarkDetectorLib.running import RunningJob
from LandmarkDetectorLib.trainer_logic import require_pytorch

_QUICK_EFFORT = 0.05


class TrainSection:
    def __init__(self, panel: Panel, job: RunningJob, loop: LoopSection) -> None:
        self.panel, self.ui, self._job, self._loop = panel, panel.ui, job, loop
        panel.on(self.ui.checkButton, "clicked()", self._check)
        panel.on(self.ui.trainButton, "clicked()", self._train)
        panel.on(self.ui.networkBox, "clicked()", self._check_for_pytorch)
        job.listeners.append(self._enable_buttons)
        self.ui.logText.visible = self.ui.validationTable.visible = False

    def _enable_buttons(self) -> None:
        for button in (self.ui.checkButton, self.ui.trainButton, self.ui.addCaseButton):
            button.enabled = not self._job.is_running

    def _check_for_pytorch(self) -> None:
        self.panel.say("")
        if self.ui.networkBox.checked:
            require_pytorch()

    def _check(self) -> None:
        dataset, spacing_mm = self._loop.dataset(), spacing_in(self.ui.spacingEdit)
        begin = partial(self.panel.logic.start_checking, dataset, spacing_mm)
        self._job.start(begin, self._on_checked)

    def _train(self) -> None:
        review = self._loop.review
        self._loop.take_edits()
        begin = partial(
            self.panel.logic.start_training,
            self._loop.dataset(),
            effort=_QUICK_EFFORT if self.ui.quickBox.checked else 1.0,
            spacing_mm=spacing_in(self.ui.spacingEdit),
            reviewed=review.folder.folder if review and review.records else None,
            network=self.ui.networkBox.checked,
        )
        self._job.start(begin, self._on_trained)

    def _has_succeeded(self, job: Job) -> bool:
        """Either way, this shows what it has to say."""
        ui, state = self.ui, job.state
        lines = [_("Warning: {text}").format(text=text) for text in state.warnings] + state.notes
        ui.validationTable.visible, ui.logText.visible = False, bool(lines)
        if ui.logText.plainText != "\n".join(lines):
            ui.logText.plainText = "\n".join(lines)
        if not state.running and state.summary is None:
            text = state.error or _("Cancelled. No model was written.")
            self.panel.say(text, is_error=bool(state.error))
        return not state.running and state.summary is not None

    def _on_checked(self, job: Job) -> None:
        if self._has_succeeded(job):
            text = _("{cases} cases, {labels} landmarks, {warnings} warnings.")
            cases, labels = job.result["cases"], len(job.result["labels"])
            self.panel.say(
                text.format(cases=cases, labels=labels, warnings=len(job.state.warnings))
            )

    def _on_trained(self, job: Job) -> None:
        has_succeeded = self._has_succeeded(job)
        if not job.state.running:
            self._loop.show_rounds()
        if not has_succeeded:
            return
        summary, output = job.result, Path(job.result["output"])
        model_shelf.add_model(output)
        sentences = [_("{name} is ready, also in Landmark Detector.").format(name=output.stem)]
        if "mean_mm" in summary:
            text = _("Its mean error in validation is {mean_mm:.3g} mm on {cases} scans.")
            sentences.append(text.format(**summary))
            self._show_validation(summary)
        self.ui.logText.visible = bool(job.state.warnings)
        self.panel.say(" ".join([*sentences, *summary["caveats"]]))

    def _show_validation(self, summary: dict[str, Any]) -> None:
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
