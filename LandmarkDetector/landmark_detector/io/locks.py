"""Locks between runs. The system holds them, so they end with their process."""

import errno
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from landmark_detector.core.errors import LandmarkError

_POLL_SECONDS = 0.05
_held: dict[tuple[int, Path], bool] = {}

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _release(descriptor: int, path: Path) -> None:
        with suppress(OSError):
            msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)
        os.close(descriptor)
        with suppress(OSError):  # It stays while the next run has it open.
            path.unlink()

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _release(descriptor: int, path: Path) -> None:
        with suppress(OSError):
            path.unlink()
        os.close(descriptor)


@contextmanager
def locked(
    folder: Path, purpose: str, patience_seconds: float, on_wait: Callable[[], None] = lambda: None
) -> Iterator[bool]:
    """Keeps out other threads and runs with this purpose. Gives False on a disk without locks.

    The folder is made if need be, and is taken away again if it stays empty.
    """
    path = folder.resolve() / f".landmark-detector.{purpose}.lock"
    if (key := (threading.get_ident(), path)) in _held:
        yield _held[key]
        return
    new_folders = [own for own in path.parents if not own.exists()]
    deadline = time.monotonic() + patience_seconds
    if not (taken := _take(path)):
        on_wait()
    while not taken:
        if time.monotonic() > deadline:
            raise LandmarkError(f"another run is writing in {folder}; wait for it, and run again")
        time.sleep(_POLL_SECONDS)
        taken = _take(path)
    descriptor, _held[key] = taken
    try:
        yield _held[key]
    finally:
        del _held[key]
        _release(descriptor, path)
        with suppress(OSError):
            for own in new_folders:
                own.rmdir()


def _take(path: Path) -> tuple[int, bool] | None:
    """The open file and whether the disk has locks, or None while another run holds it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # A colleague's lock file may be closed to writing, and can be locked all the same.
    is_foreign = not os.access(path, os.W_OK) and path.exists()
    try:
        descriptor = os.open(path, os.O_RDONLY if is_foreign else os.O_RDWR | os.O_CREAT, 0o666)
    except FileNotFoundError:
        return None
    try:
        _lock(descriptor)
        # The last holder may have removed this file since it was opened.
        if os.path.samestat(os.fstat(descriptor), path.stat()):
            return descriptor, True
    except OSError as error:
        if error.errno not in (errno.EAGAIN, errno.EACCES, errno.ENOENT, errno.ESTALE):
            return descriptor, False
    os.close(descriptor)
    return None
