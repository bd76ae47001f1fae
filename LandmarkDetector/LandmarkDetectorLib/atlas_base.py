"""What the sections of the Landmark Atlas panel share: a model, its points, and one job."""

from collections.abc import Callable
from typing import Any

import slicer
from slicer.i18n import tr as _

from landmark_detector import LandmarkError, Model
from landmark_detector.background.worker import WorkerState
from landmark_detector.core.errors import naming
from landmark_detector.core.landmark import doubts_of
from landmark_detector.detection.result import require_anatomy
from LandmarkDetectorLib import model_shelf
from LandmarkDetectorLib.cine_correction import correction_of, detect_in
from LandmarkDetectorLib.correction import Correction, point_lists_of
from LandmarkDetectorLib.panel import Panel, chosen
from LandmarkDetectorLib.running import JobFolder, RunningJob


class AtlasBase(Panel):
    def __init__(self, layout: Any) -> None:
        super().__init__(layout, "LandmarkAtlas.ui")
        self.offer_models()
        self.job = RunningJob(self, self._on_job)
        self._job_folder: JobFolder | None = None
        self._finish: Callable[[dict[str, Any]], None] = lambda summary: None

    def close(self) -> None:
        self.job.cancel()
        super().close()

    @property
    def model(self) -> Model:
        return model_shelf.model_named(chosen(self.ui.modelBox))

    def points_in(self, volume: Any) -> Correction:
        """The chosen model's points, with their corrections. They are detected if need be."""
        name = chosen(self.ui.modelBox)
        with slicer.util.WaitCursor():
            node = point_lists_of(volume).get(name)
            correction = correction_of(node) if node else detect_in(volume, name)
            correction.take_edits()
            with naming(volume.GetName()):
                require_anatomy(correction.result)
        self.say(" ".join([*correction.messages, *doubts_of(correction.landmarks)]))
        return correction

    def new_job_folder(self) -> JobFolder:
        if self.job.is_running:
            raise LandmarkError(_("Wait for the work that is running, or cancel it."))
        self._job_folder = JobFolder()
        return self._job_folder

    def run(
        self,
        job: Callable[..., dict[str, Any]],
        finish: Callable[[dict[str, Any]], None],
        **arguments: object,
    ) -> None:
        self._finish = finish
        self.job.start(job, **arguments)

    def _on_job(self, state: WorkerState) -> None:
        self.ui.segmentButton.enabled = self.ui.refineButton.enabled = not state.running
        if state.running:
            return
        try:
            if state.summary is None:
                self.say(state.error or _("Cancelled."), is_error=bool(state.error))
            else:
                self._finish(state.summary | {"warnings": state.warnings})
        finally:
            if self._job_folder:
                self._job_folder.remove()
