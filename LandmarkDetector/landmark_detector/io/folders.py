"""Looking through folders as users keep them."""

import os
from collections.abc import Iterator
from pathlib import Path

# Old exports have no preamble, and start with the file's or the image's first group of tags.
_BARE_STARTS = (b"\x02\x00\x00\x00", b"\x02\x00\x01\x00", b"\x08\x00")
_BY_PRODUCTS = ("__MACOSX", "@eaDir")


def listing(folder: Path, *, with_hidden: bool = False) -> tuple[list[Path], list[Path]]:
    """A folder's files and its folders, sorted, without what other programs leave there."""
    skipped = ("~$", *_BY_PRODUCTS, "._" if with_hidden else ".")
    with os.scandir(folder) as entries:
        shown = sorted(
            (e for e in entries if not e.name.startswith(skipped)),
            key=lambda entry: entry.name,
        )
    # A link that is broken counts as a file, so that it is reported and not passed over.
    files = [folder / e.name for e in shown if e.is_file() or not os.path.exists(e)]  # noqa: PTH110
    return files, [folder / entry.name for entry in shown if entry.is_dir()]


def walk(folder: Path, seen: set[Path] | None = None) -> Iterator[tuple[Path, list[Path]]]:
    """This folder and each one under it, with its files. Links are followed, but not in circles."""
    seen = set() if seen is None else seen
    if folder.resolve() not in seen:
        seen.add(folder.resolve())
        files, folders = listing(folder)
        yield folder, files
        for inner in folders:
            yield from walk(inner, seen)


def is_dicom(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or start.startswith(_BARE_STARTS)
