"""Writing files so that a failure leaves none half-written."""

import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from landmark_detector.core.errors import LandmarkError
from landmark_detector.io.locks import locked

_PARTIAL = ".partial-"
_PATIENCE_SECONDS = 120
_PROBE_BYTES = 1 << 16
_in_use: set[str] = set()


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """Other runs write nothing here meanwhile. What killed ones have left is cleared away."""
    try:
        with locked(folder, "write", _PATIENCE_SECONDS) as is_alone:
            for leftover in folder.glob(f"{_PARTIAL}*") if is_alone else ():
                if leftover.name not in _in_use:
                    shutil.rmtree(leftover, ignore_errors=True)
            yield
    except OSError as error:
        raise LandmarkError(f"cannot write in {folder}: {error.strerror}") from error


@contextmanager
def scratch_folder(parent: Path, mode: int = 0o777) -> Iterator[Path]:
    """Unlike `tempfile`'s on Windows, it inherits its parent's rights, and is tried only once."""
    path = parent / f"{_PARTIAL}{uuid.uuid4().hex[:12]}"
    path.mkdir(mode)
    _in_use.add(path.name)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)
        _in_use.remove(path.name)


@contextmanager
def staged_files(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once all of them have been written."""
    with writing_in(folder), scratch_folder(folder) as scratch:
        stage = scratch / "new"
        stage.mkdir()
        yield stage
        _move_all(stage, folder, scratch)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """By their paths within the folder: all of them, or none."""
    with staged_files(folder) as stage:
        put_files(stage, files)


def put_files(stage: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        (stage / name).parent.mkdir(parents=True, exist_ok=True)
        (stage / name).write_bytes(data)


def files_in(stage: Path) -> list[str]:
    """Hidden ones come first, since they vouch for the others if a run is killed between them."""
    names = (path.relative_to(stage).as_posix() for path in stage.rglob("*") if path.is_file())
    return sorted(names, key=lambda name: (not name.startswith("."), name))


def _move_all(stage: Path, folder: Path, scratch: Path) -> None:
    """If one file cannot be replaced, as when a spreadsheet holds it open, put the others back."""
    names = files_in(stage)
    for name in names:
        # A network disk may say only now that it is full.
        with (stage / name).open("rb+") as file:
            os.fsync(file.fileno())
    with ExitStack() as undo:
        for number, name in enumerate(names):
            target = folder / name
            target.parent.mkdir(parents=True, exist_ok=True)
            older = _keep(target, scratch / str(number)) if target.exists() else None
            (stage / name).replace(target)
            undo.callback(partial(older.replace, target) if older else target.unlink)
        undo.pop_all()


def _keep(path: Path, copy: Path) -> Path:
    try:
        copy.hardlink_to(path)  # which needs no room
    except OSError:
        shutil.copy2(path, copy)
    return copy


def check_writable(folder: Path) -> None:
    """Fail before long work, not after it."""
    with staged_files(folder):
        pass


def write_failure(path: Path) -> OSError:
    """Why a staged file was cut short. ITK does not say, but writing on at its end does."""
    try:
        with path.open("ab") as file:
            file.write(bytes(_PROBE_BYTES))
    except OSError as error:
        return error
    return OSError(0, f"{path.name} could not be written whole; the disk may be full")
