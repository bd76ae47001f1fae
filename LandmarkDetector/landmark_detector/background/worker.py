"""A long job in a process of its own, for a host that must stay responsive.

The worker appends one JSON object per line to a file, which the host reads when it likes. Pipes
would need threads, and Python threads stall inside Slicer.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pictorial_structures
import stratified_forest
from landmark_detector.background import jobs
from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.progress import Progress


@dataclass
class WorkerState:
    task: str = ""
    steps: int = 0
    steps_done: int = 0
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str = ""
    summary: dict[str, Any] | None = None
    """The job's answer, when it has succeeded."""
    running: bool = True


class Worker:
    """Runs one of the functions in `jobs`. Paths among its arguments become text."""

    def __init__(self, job: Callable[..., dict[str, Any]], **arguments: object) -> None:
        self.state = WorkerState()
        self._folder = tempfile.TemporaryDirectory(
            prefix="landmark-worker-", ignore_cleanup_errors=True
        )
        self._events, self._log = Path(self._folder.name, "events"), Path(self._folder.name, "log")
        self._events.touch()
        self._read = 0
        # The host may have found these packages in places that a new interpreter would not look.
        modules = (sys.modules["landmark_detector"], pictorial_structures, stratified_forest)
        places = [str(Path(str(module.__file__)).parents[1]) for module in modules]
        import_path = os.pathsep.join(filter(None, [*places, os.environ.get("PYTHONPATH")]))
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [
                    shutil.which("PythonSlicer") or sys.executable,
                    "-m",
                    __name__,
                    self._events,
                    job.__name__,
                    json.dumps(arguments, default=str),
                ],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # The jobs keep every core busy; BLAS threads would only get in its way.
                env=os.environ | {"PYTHONPATH": import_path, "OPENBLAS_NUM_THREADS": "1"},
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )

    def poll(self) -> WorkerState:
        """Take in what has happened, without waiting."""
        if not self.state.running:
            return self.state
        has_ended = self._process.poll() is not None
        with self._events.open("rb") as events:
            events.seek(self._read)
            for line in events:
                if line.endswith(b"\n"):
                    self._read += len(line)
                    self._apply(json.loads(line))
        if has_ended:
            if self.state.summary is None and not self.state.error:
                last_words = self._log.read_text(errors="replace").strip().splitlines()[-1:]
                self.state.error = f"The worker stopped unexpectedly. {''.join(last_words)}".strip()
            self._finish()
        return self.state

    def cancel(self) -> None:
        """Stop now. No file is left half-written."""
        if self.poll().running:
            self._process.kill()
            self._process.wait()
            self._finish()

    def _apply(self, event: dict[str, Any]) -> None:
        for name, value in event.items():
            if name in ("notes", "warnings"):
                getattr(self.state, name).append(value)
            else:
                setattr(self.state, name, value)

    def _finish(self) -> None:
        # PythonSlicer is a launcher whose child may outlive it. That stops once its file is gone.
        self._folder.cleanup()
        self.state.running = False


class _Reporter(Progress):
    def __init__(self, path: Path) -> None:
        self._path, self._done = path, 0

    def send(self, **event: object) -> None:
        with self._path.open("r+", encoding="utf-8") as events:
            events.seek(0, os.SEEK_END)
            events.write(json.dumps(event) + "\n")

    def start(self, task: str, steps: int) -> None:
        self._done = 0
        self.send(task=task, steps=steps, steps_done=0)

    def advance(self) -> None:
        self._done += 1
        self.send(steps_done=self._done)

    def note(self, message: str) -> None:
        self.send(notes=message)

    def warn(self, message: str) -> None:
        self.send(warnings=message)


def _work(events: str, job: str, arguments: str) -> None:
    reporter = _Reporter(Path(events))
    try:
        reporter.send(summary=getattr(jobs, job)(reporter, **json.loads(arguments)))
    except LandmarkError as error:
        reporter.send(error=str(error))


if __name__ == "__main__":
    _work(*sys.argv[1:])
