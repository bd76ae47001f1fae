"""The part of the Landmark Detector panel that detects in a cohort and reviews it."""

from collections.abc import Callable
from pathlib import Path

import qt
from slicer.i18n import tr as _

from landmark_detector import LandmarkError
from landmark_detector.cohort.folder import OutputFolder
from LandmarkDetectorLib import markups
from LandmarkDetectorLib.correction import Correction
from LandmarkDetectorLib.job import Job
from LandmarkDetectorLib.panel import Panel, fill_table, folder_in
from LandmarkDetectorLib.patient import current
from LandmarkDetectorLib.review import Review
from LandmarkDetectorLib.running import RunningJob

_REMEMBERED = ("cohortEdit", "resultsEdit")


class CohortSection:
    def __init__(self, panel: Panel, show: Callable[[Correction], None]) -> None:
        self.panel, self.ui, self._show = panel, panel.ui, show
        self.review: Review | None = None
        self.job = RunningJob(panel, self._on_job)
        ui = self.ui
        panel.on(ui.cohortButton, "clicked()", self._choose_cohort)
        panel.on(ui.resultsEdit, "editingFinished()", self.take_up_results)
        panel.on(ui.detectAllButton, "clicked()", self._detect_all)
        for signal in ("itemSelectionChanged()", "cellClicked(int,int)"):
            panel.on(ui.caseTable, signal, self._open_selected)
        panel.on(ui.acceptCaseButton, "clicked()", self._accept_and_go_on)
        panel.on(ui.nextCaseButton, "clicked()", self._go_on)
        panel.on(ui.addReviewedButton, "clicked()", self._add_reviewed)
        for name in _REMEMBERED:
            getattr(ui, name).text = qt.QSettings().value(f"LandmarkDetector/{name}", "")
        ui.failuresText.visible = False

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
            folder, model = Path(name), Path(self.panel.model_name).stem
            holds_results = OutputFolder(folder).model_name is not None
            self.ui.cohortEdit.text = "" if holds_results else name
            self.ui.resultsEdit.text = str(folder if holds_results else folder / f"{model} results")
            self.take_up_results()
            if self.review and self.review.records and not self._is_case_shown:
                self._go_on()

    def take_up_results(self, *, again: bool = False) -> None:
        results = Path(self.ui.resultsEdit.text.strip()).expanduser()
        if self.review and self.review.folder.folder == results and not again:
            return
        for name in _REMEMBERED:
            qt.QSettings().setValue(f"LandmarkDetector/{name}", getattr(self.ui, name).text)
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
        self._end_review()
        self.job.start(lambda: self.panel.logic.start_cohort(scans, self.panel.model_name, output))

    def _add_reviewed(self) -> None:
        name = qt.QFileDialog.getExistingDirectory(self.panel.widget, _("The data set's folder"))
        if name and self.review:
            results = self.review.folder.folder
            self.job.start(lambda: self.panel.logic.start_adding_reviewed(results, name))

    def _on_job(self, job: Job) -> None:
        state = job.state
        self.ui.failuresText.plainText = "\n".join(state.warnings)
        self.ui.failuresText.visible = bool(state.warnings)
        self._refresh(with_table=False)
        if state.running:
            return
        if self.review is None:
            self.take_up_results(again=True)
        if state.summary is None:
            self.panel.say(
                state.error or _("Cancelled. What was done is kept."), is_error=bool(state.error)
            )
        elif "added" in state.summary:
            self.panel.say(_("Added {added} cases to the data set.").format(**state.summary))
        else:
            self._go_on()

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
                self._show(self.review.open(number))
            finally:
                self._refresh()

    def _refresh(self, with_table: bool = True) -> None:
        ui, review, is_idle = self.ui, self.review, not self.job.is_running
        records, reviewed = (review.records, review.reviewed) if review else ([], [])
        ui.detectAllButton.enabled = ui.cohortButton.enabled = is_idle
        ui.reviewFrame.visible = bool(records)
        # The key must never accept a case while another scan is on show.
        ui.acceptCaseButton.enabled = self._is_case_shown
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
