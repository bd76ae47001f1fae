"""Writing files so that a failure leaves none half-written."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from landmark_detector.errors import LandmarkError


@contextmanager
def staged_files(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once all of them have been written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as name:
            stage = Path(name)
            yield stage
            for path in sorted(path for path in stage.rglob("*") if path.is_file()):
                target = folder / path.relative_to(stage)
                target.parent.mkdir(exist_ok=True)
                path.replace(target)
    except OSError as error:
        raise LandmarkError(f"cannot write in {folder}: {error.strerror}") from error


def check_writable(folder: Path) -> None:
    """Fail before long work, not after it."""
    with staged_files(folder):
        pass
