"""A worker's job, shown in a progress bar with a Cancel button."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import qt

from landmark_detector import Landmark
from landmark_detector.background.worker import Worker, WorkerState
from landmark_detector.core.scan import to_image
from landmark_detector.io.image_writing import write_image
from landmark_detector.io.markups import write_markups
from LandmarkDetectorLib import volumes
from LandmarkDetectorLib.panel import Panel

_POLL_MS = 200


class RunningJob:
    """`on_state` hears of the start, of each step, and of the end."""

    def __init__(self, panel: Panel, on_state: Callable[[WorkerState], None]) -> None:
        self.worker: Worker | None = None
        self._panel = panel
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
        self._panel.say("")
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


class JobFolder:
    """Scans and points as files that a worker can read."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.path, self._count = Path(self._folder.name), 0

    def add(self, volume: Any, landmarks: Iterable[Landmark]) -> tuple[Path, Path]:
        self._count += 1
        scan, paths = (
            volumes.scan_of(volume),
            (self.path / f"{self._count}.nrrd", self.path / f"{self._count}.mrk.json"),
        )
        write_image(
            to_image(scan.sample(scan.stored_grid, nearest=True), scan.stored_grid), paths[0]
        )
        write_markups(paths[1], landmarks)
        return paths

    def remove(self) -> None:
        self._folder.cleanup()
