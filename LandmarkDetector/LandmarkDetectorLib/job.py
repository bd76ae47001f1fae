"""Long work in a process of its own, which belongs to the scans that it is done for."""

import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from landmark_detector import Landmark, LandmarkError
from landmark_detector.background.handover import hand_over
from landmark_detector.background.worker import Worker, WorkerState
from landmark_detector.core.scan import to_image
from landmark_detector.io.image_writing import write_image
from landmark_detector.io.markups import write_markups
from LandmarkDetectorLib import scan_nodes, sequences
from LandmarkDetectorLib.spaces import PatientSpace

_POLL_SECONDS = 0.1


class JobFolder:
    """Scans and points as files that a worker can read, in patient space."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.path = Path(self._folder.name)
        self.geometries: dict[Any, object] = {}
        """By volume, as it was written."""

    def add(self, volume: Any, landmarks: Iterable[Landmark]) -> tuple[Path, Path]:
        stem, scan = self.path / str(len(self.geometries)), PatientSpace(volume).scan()
        self.geometries[volume] = _geometry_of(volume)
        paths = stem.with_suffix(".nrrd"), stem.with_suffix(".mrk.json")
        write_image(
            to_image(scan.sample(scan.stored_grid, nearest=True), scan.stored_grid), paths[0]
        )
        write_markups(paths[1], landmarks)
        return paths

    def add_frames(self, volume: Any, pins: Sequence[Sequence[Landmark]]) -> None:
        """All that the volume shows, for `take_over`."""
        self.geometries[volume] = _geometry_of(volume)
        browser = sequences.browser_of(volume)
        scans = map(PatientSpace(volume).scan, sequences.frames_of(volume) if browser else [volume])
        hand_over(self.path, scans, sequences.times_ms(browser) if browser else None, pins)

    def remove(self) -> None:
        self._folder.cleanup()


class Job:
    """`finish` turns the worker's summary into the result. It never runs once a scan has gone."""

    def __init__(
        self,
        work: Callable[..., dict[str, Any]],
        finish: Callable[[dict[str, Any]], Any] = dict,
        folder: JobFolder | None = None,
        **arguments: object,
    ) -> None:
        self.result: Any = None
        self._finish, self._folder = finish, folder
        self._worker = Worker(work, **arguments)

    @property
    def state(self) -> WorkerState:
        return self._worker.state

    @property
    def scans(self) -> Sequence[Any]:
        """The volumes that it is done for."""
        return list(self._folder.geometries) if self._folder else ()

    def poll(self) -> WorkerState:
        """Take in what has happened, without waiting."""
        if not all(volume.GetScene() for volume in self.scans):
            self.cancel()
        elif self.state.running and not self._worker.poll().running:
            try:
                if self.state.summary is not None:
                    self._require_unmoved()
                    self.result = self._finish(self.state.summary)
            except LandmarkError as error:
                self.state.summary, self.state.error = None, str(error)
            finally:
                self._tidy()
        return self.state

    def wait(self) -> Any:
        """The result. A failure raises LandmarkError."""
        try:
            while self.poll().running:
                time.sleep(_POLL_SECONDS)
        finally:
            self.cancel()
        if self.state.summary is None:
            raise LandmarkError(self.state.error or "The work was cancelled.")
        return self.result

    def cancel(self) -> None:
        if self.state.running:
            self._worker.cancel()
            self.state.summary = None
            self._tidy()

    def _require_unmoved(self) -> None:
        for volume, geometry in self._folder.geometries.items() if self._folder else ():
            if _geometry_of(volume) != geometry:
                raise LandmarkError(f"{volume.GetName()} was changed meanwhile; start again.")

    def _tidy(self) -> None:
        if self._folder:
            self._folder.remove()


def _geometry_of(volume: Any) -> object:
    return scan_nodes.index_to_lps(volume).tolist(), PatientSpace(volume).stamp
