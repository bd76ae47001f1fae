"""A job, shown in a progress bar with a Cancel button."""

from collections.abc import Callable

import qt
from slicer.i18n import tr as _

from landmark_detector import LandmarkError
from LandmarkDetectorLib.job import Job
from LandmarkDetectorLib.panel import Panel

_POLL_MS = 200
StartJob = Callable[[Callable[[], Job]], None]


class RunningJob:
    """A panel has one, and so runs one job at a time."""

    def __init__(self, panel: Panel) -> None:
        self.job: Job | None = None
        self.listeners: list[Callable[[], None]] = []
        """Each is called when any job starts, goes on or ends."""
        self._panel = panel
        self._on_state: Callable[[Job], None] = lambda job: None
        self._bar, self._cancel = panel.ui.progressBar, panel.ui.cancelButton
        self._bar.visible = self._cancel.visible = False
        self._timer = qt.QTimer()
        self._timer.interval = _POLL_MS
        panel.on(self._timer, "timeout()", self._poll)
        panel.on(self._cancel, "clicked()", self.cancel)

    @property
    def is_running(self) -> bool:
        return bool(self.job and self.job.state.running)

    def start(self, begin: Callable[[], Job], on_state: Callable[[Job], None]) -> None:
        """`on_state` hears of the start, of each step, and of the end."""
        if self.is_running:
            raise LandmarkError(_("Wait for the work that is running, or cancel it."))
        self._panel.say("")
        self.job, self._on_state = begin(), on_state
        self._timer.start()
        self._poll()

    def cancel(self) -> None:
        if self.job and self.job.poll().running:
            self.job.cancel()
        if self._timer.active:
            self._poll()

    def _poll(self) -> None:
        assert self.job is not None
        state = self.job.poll()
        self._bar.visible = self._cancel.visible = state.running
        self._bar.maximum, self._bar.value = state.steps, state.steps_done
        self._bar.format = f"{state.task} %p%"
        if not state.running:
            self._timer.stop()
        for listener in self.listeners:
            listener()
        self._on_state(self.job)
