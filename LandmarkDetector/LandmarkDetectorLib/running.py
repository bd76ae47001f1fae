"""A worker's job, shown in a progress bar with a Cancel button."""

from collections.abc import Callable
from typing import Any

import qt

from landmark_detector.worker import Worker, WorkerState
from LandmarkDetectorLib.panel import Panel

_POLL_MS = 200


class RunningJob:
    """`on_state` hears of the start, of each step, and of the end."""

    def __init__(self, panel: Panel, on_state: Callable[[WorkerState], None]) -> None:
        self.worker: Worker | None = None
        self._bar, self._cancel, self._on_state = (
            panel.ui.progressBar,
            panel.ui.cancelButton,
            on_state,
        )
        self._bar.visible = self._cancel.visible = False
        self._timer = qt.QTimer()
        self._timer.interval = _POLL_MS
        panel.on(self._timer, "timeout()", self._poll)
        panel.on(self._cancel, "clicked()", self.cancel)

    @property
    def is_running(self) -> bool:
        return bool(self.worker and self.worker.state.running)

    def start(self, job: Callable[..., dict[str, Any]], **arguments: object) -> None:
        self.worker = Worker(job, **arguments)
        self._timer.start()
        self._poll()

    def cancel(self) -> None:
        if self.worker and self.is_running:
            self.worker.cancel()
            self._poll()

    def _poll(self) -> None:
        assert self.worker is not None
        state = self.worker.poll()
        self._bar.visible = self._cancel.visible = state.running
        self._bar.maximum, self._bar.value = state.steps, state.steps_done
        self._bar.format = f"{state.task} %p%"
        if not state.running:
            self._timer.stop()
        self._on_state(state)
