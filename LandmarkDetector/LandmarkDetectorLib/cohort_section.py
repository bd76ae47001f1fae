"""The part of a panel that detects in a cohort and reviews it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from landmark_detector import LandmarkError
from landmark_detector.cohort.folder import OutputFolder
from landmark_detector.io.spacing import GivenSpacing
from LandmarkDetectorLib import markups
from LandmarkDetectorLib.correction import Correction
from LandmarkDetectorLib.job import Job
from LandmarkDetectorLib.panel import Panel, fill_table, folder_in, spacing_in
from LandmarkDetectorLib.patient import current
from LandmarkDetectorLib.review import Review
from LandmarkDetectorLib.running import RunningJob

_REMEMBERED = ("cohortEdit", "cohortSpacingEdit", "resultsEdit")


class CohortSection:
    _SETTINGS = "LandmarkDetector"

    def __init__(self, panel: Panel, job: RunningJob, show: Callable[[Correction], None]) -> None:
        self.panel, self.ui, self._show = panel, panel.ui, show
        self.review: Review | None = None
        self.job, ui = job, self.ui
        panel.include("CohortFolders.ui", ui.foldersHolder)
        panel.include("CohortReview.ui", ui.reviewHolder)
        job.listeners.append(partial(self._refresh, with_table=False))
        panel.on(ui.exportResultsButton, "clicked()", self._export)
        panel.on(ui.cohortButton, "clicked()", self._choose_cohort)
        panel.on(ui.resultsEdit, "editingFinished()", self.take_up_results)
        panel.on(ui.detectAllButton, "clicked()", self._detect_all)
        for signal in ("itemSelectionChanged()", "cellClicked(int,int)"):
            panel.on(ui.caseTable, signal, self._open_selected)
        panel.on(ui.acceptCaseButton, "clicked()", self._accept_and_go_on)
        panel.on(ui.nextCaseButton, "clicked()", self._go_on)
        panel.on(ui.addReviewedButton, "clicked()", self._add_reviewed)
        for name in _REMEMBERED:
            getattr(ui, name).text = qt.QSettings().value(f"{self._SETTINGS}/{name}", "")
        ui.failuresText.visible = False
        self._refresh()

    @property
    def _is_case_shown(self) -> bool:
        correction = self.review.correction if self.review else None
        return correction is not None and correction.volume is current.node

    def on_points_changed(self) -> None:
        if self.review:
            before = [*self.review.reviewed, *self.review.records]
            self.review.save()
            self._refresh([*self.review.reviewed, *self.review.records] != before)

    def _choose_cohort(self) -> None:
        if name := qt.QFileDialog.getExistingDirectory(self.panel.widget, _("The cohort's folder")):
            folder = Path(name)
            holds_results = OutputFolder(folder).model_name is not None
            self.ui.cohortEdit.text = "" if holds_results else name
            self.ui.resultsEdit.text = str(folder if holds_results else self._results_for(folder))
            self.take_up_results()
            if self.review and self.review.records and not self._is_case_shown:
                self._go_on()

    def _results_for(self, scans: Path) -> Path:
        return scans / f"{Path(self.panel.model_name).stem} results"

    def take_edits(self) -> None:
        """Before the results' files are used, since the Markups module tells of no change."""
        if self.review and (correction := self.review.correction) and correction.is_in_scene:
            markups.stop_placing()
            correction.take_edits()

    def take_up_results(self, *, again: bool = False) -> None:
        results = Path(self.ui.resultsEdit.text.strip()).expanduser()
        for name in _REMEMBERED:
            qt.QSettings().setValue(f"{self._SETTINGS}/{name}", getattr(self.ui, name).text)
        if self.review and self.review.folder.folder == results and not again:
            return
        self._end_review()
        try:
            self.review = Review(results) if results.is_absolute() else None
        finally:
            self._refresh()

    def _end_review(self) -> None:
        if self.review:
            self.review.close()
        self.review = None

    def _detect_all(self) -> None:
        scans = folder_in(self.ui.cohortEdit, _("Choose the cohort's folder first."))
        output = folder_in(self.ui.resultsEdit, _("Name a folder for the results first."))

        def begin() -> Job:
            self.take_edits()
            job = self._start_detecting(scans, output)
            self._end_review()
            return job

        self.job.start(begin, self._on_detected)

    def _spacing_mm(self) -> GivenSpacing:
        return spacing_in(self.ui.cohortSpacingEdit)

    def _start_detecting(self, scans: Path, output: Path) -> Job:
        model, spacing_mm = self.panel.model_name, self._spacing_mm()
        job: Job = self.panel.logic.start_cohort(scans, model, output, spacing_mm)
        return job

    def _own_dataset(self) -> Path | None:
        """The one that these results belong with, if any."""
        return None

    def _add_reviewed(self) -> None:
        ask = partial(qt.QFileDialog.getExistingDirectory, self.panel.widget)
        if self.review and (dataset := self._own_dataset() or ask(_("The data set's folder"))):
            self.take_edits()
            begin = partial(self.panel.logic.start_adding_reviewed, self.review.folder.folder)
            self.job.start(partial(begin, dataset), self._on_added)

    def _export(self) -> None:
        if not self.review:
            return
        results, title = self.review.folder.folder, _("Export the results")
        kinds = _("TPS, MorphoJ text or a wide table") + " (*.tps *.txt *.csv)"
        proposed = str(results.with_name("landmarks.tps"))
        if name := qt.QFileDialog.getSaveFileName(self.panel.widget, title, proposed, kinds):
            self.take_edits()
            with slicer.util.WaitCursor():
                summary = self.panel.logic.export_results(results, name, self._own_dataset())
            text = _(
                "Exported {count} specimens to {path}. Points: {missing} missing, {doubtful} "
                "doubtful, {unreviewed} unreviewed."
            ).format(count=len(summary.specimens), path=name, **vars(summary))
            self.panel.say(" ".join([text, *summary.messages]))

    def _has_succeeded(self, job: Job) -> bool:
        """If it has not, this shows what it has to say."""
        state = job.state
        self.ui.failuresText.plainText = "\n".join(state.warnings)
        self.ui.failuresText.visible = bool(state.warnings)
        if not state.running and state.summary is None:
            self.panel.say(
                state.error or _("Cancelled. What was done is kept."), is_error=bool(state.error)
            )
        return not state.running and state.summary is not None

    def _on_detected(self, job: Job) -> None:
        if not job.state.running:
            self.take_up_results(again=True)
        if self._has_succeeded(job):
            self._go_on()

    def _on_added(self, job: Job) -> None:
        if self._has_succeeded(job):
            self.panel.say(_("Added {added} cases to the data set.").format(**job.result))

    def _accept_and_go_on(self) -> None:
        if self.review and self.review.correction:
            markups.stop_placing()
            self.review.correction.accept_all()
            self.review.save()
            self._go_on()

    def _go_on(self) -> None:
        if not self.review or not self.review.records:
            raise LandmarkError(_("There are no results to review."))
        number = self.review.next_unreviewed()
        if number is None:
            self.review.folder.write_tables()
            self._refresh()
            self.panel.say(_("Every case has been reviewed."))
        else:
            self._open(number)

    def _open_selected(self) -> None:
        """Also for the arrow keys, so that the marked row is the case that would be accepted."""
        row = self.ui.caseTable.currentRow()
        if self.review and row >= 0 and not (row == self.review.number and self._is_case_shown):
            self._open(row)

    def _open(self, number: int) -> None:
        if self.review:
            markups.stop_placing()
            try:
                correction = self.review.open(number)
                correction.listeners[self] = partial(self.panel.attempt, self.on_points_changed)
                self._show(correction)
            finally:
                self._refresh()

    def _refresh(self, with_table: bool = True) -> None:
        ui, review, is_idle = self.ui, self.review, not self.job.is_running
        records, reviewed = (review.records, review.reviewed) if review else ([], [])
        ui.detectAllButton.enabled = ui.cohortButton.enabled = is_idle
        ui.reviewFrame.visible = bool(records)
        # The key must never accept a case while another scan is on show.
        ui.acceptCaseButton.enabled = self._is_case_shown
        ui.exportResultsButton.enabled = is_idle and bool(records)
        ui.addReviewedButton.enabled = is_idle and any(reviewed)
        ui.reviewLabel.text = _("{done} of {total} reviewed. The least sure come first.").format(
            done=sum(reviewed), total=len(records)
        )
        if with_table:
            rows = [
                (
                    record.case,
                    _("yes") if done else "",
                    f"{record.summary()} By {record.provenance}.",
                )
                for record, done in zip(records, reviewed, strict=True)
            ]
            was_blocked = ui.caseTable.blockSignals(True)
            fill_table(ui.caseTable, rows)
            ui.caseTable.setCurrentCell(review.number if review else -1, 0)
            ui.caseTable.blockSignals(was_blocked)
