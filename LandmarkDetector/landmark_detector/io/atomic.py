"""Writing files so that a failure leaves none half-written."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from landmark_detector.core.errors import LandmarkError

PARTIAL = ".partial-"


@contextmanager
def staged_files(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once all of them have been written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=folder) as name:
            stage = Path(name, "new")
            stage.mkdir()
            yield stage
            _move_all(stage, folder, Path(name))
    except OSError as error:
        raise LandmarkError(f"cannot write in {folder}: {error.strerror}") from error


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """By their paths within the folder: all of them, or none."""
    with staged_files(folder) as stage:
        for name, data in files.items():
            (stage / name).parent.mkdir(parents=True, exist_ok=True)
            (stage / name).write_bytes(data)


def _move_all(stage: Path, folder: Path, scratch: Path) -> None:
    """If one file cannot be replaced, as when a spreadsheet holds it open, put the others back."""
    with ExitStack() as undo:
        for number, path in enumerate(sorted(path for path in stage.rglob("*") if path.is_file())):
            target = folder / path.relative_to(stage)
            target.parent.mkdir(parents=True, exist_ok=True)
            older = Path(shutil.copy2(target, scratch / str(number))) if target.exists() else None
            path.replace(target)
            undo.callback(partial(older.replace, target) if older else target.unlink)
        undo.pop_all()


def check_writable(folder: Path) -> None:
    """Fail before long work, not after it."""
    with staged_files(folder):
        pass
