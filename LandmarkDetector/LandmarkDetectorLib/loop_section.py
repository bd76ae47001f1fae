"""The part of the Landmark Trainer panel that detects in the other specimens, round by round."""

from collections.abc import Callable
from pathlib import Path

from slicer.i18n import tr as _

from landmark_detector.cohort.rounds import Round
from LandmarkDetectorLib.cohort_section import CohortSection
from LandmarkDetectorLib.correction import Correction
from LandmarkDetectorLib.job import Job
from LandmarkDetectorLib.panel import Panel, fill_table, folder_in
from LandmarkDetectorLib.running import RunningJob


class LoopSection(CohortSection):
    """A cohort whose model is the data set's latest, and whose reviewed cases go to that set."""

    _SETTINGS = "LandmarkTrainer"

    def __init__(self, panel: Panel, job: RunningJob, show: Callable[[Correction], None]) -> None:
        super().__init__(panel, job, show)
        ui = self.ui
        ui.cohortLabel.text, ui.detectAllButton.text = _("Specimens:"), _("Detect the rest")
        ui.detectAllButton.toolTip = _(
            "With the latest model, in the specimens that are not in the data set. "
            "Cases that you have touched stay as they are."
        )
        ui.addReviewedButton.text = _("Add reviewed cases")

    def dataset(self) -> Path:
        return folder_in(self.ui.folderEdit, _("Choose a folder for the data set first."))

    def take_up_dataset(self) -> None:
        folder = Path(self.ui.folderEdit.text.strip()).expanduser()
        self.ui.resultsEdit.text = str(folder / "results") if folder.is_absolute() else ""
        self.take_up_results()
        self.show_rounds()

    def show_rounds(self) -> None:
        folder, table = Path(self.ui.folderEdit.text.strip()).expanduser(), self.ui.roundsTable
        table.visible = False
        rounds: list[Round] = self.panel.logic.rounds(folder) if folder.is_absolute() else []
        fill_table(table, [own.cells() for own in rounds])
        table.visible = bool(rounds)
        table.scrollToBottom()

    def _results_for(self, scans: Path) -> Path:
        return self.dataset() / "results"

    def _start_detecting(self, scans: Path, output: Path) -> Job:
        spacing_mm = self._spacing_mm()
        job: Job = self.panel.logic.start_detecting_rest(self.dataset(), scans, output, spacing_mm)
        return job

    def _own_dataset(self) -> Path:
        return self.dataset()

    def _on_added(self, job: Job) -> None:
        super()._on_added(job)
        if not job.state.running:
            self.show_rounds()
