"""What looks like a scan in a cohort's folders, and is no part of any case."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from landmark_detector.cohort.records import is_by_product
from landmark_detector.core.errors import SeveralSeriesError, some_of
from landmark_detector.io.folders import is_dicom, listing
from landmark_detector.io.scans import (
    SCAN_SUFFIXES,
    case_name,
    needs_spacing,
    read_frames,
    scans_among,
    suffix_among,
)
from landmark_detector.io.slices.numbering import is_picture
from landmark_detector.io.slices.stacks import is_stack

_ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".rar")
_PACKED = (".gz", ".bz2", ".xz", ".zst", *_ARCHIVES)
_HEADERS = (".hdr", ".hdr.gz", ".mhd", ".nhdr")
_DATA = (".img", ".raw", ".zraw")
_OTHER_FORMATS = (
    *(".hdr", ".mgh", ".mgz", ".mnc", ".mnc2", ".par", ".rec", ".gipl", ".vtk", ".vti", ".mrb"),
    *(".tif", ".tiff", ".lsm", ".czi", ".mrc", ".aim", ".isq", ".am", ".vol", ".vff", ".txm"),
    *(".brik", ".head", ".mif", ".ecat", ".dcm", ".dicom", ".ima", ".npy", ".npz"),
)
_NO_VOLUME, _NO_RADIOGRAPH = "DICOM that makes no volume", "DICOM that is no radiograph"
_SCAN_LIKE = (*SCAN_SUFFIXES, *_OTHER_FORMATS, *_DATA, *_ARCHIVES)


def left_out(
    paths: Iterable[Path], sources: Collection[Path], *, is_flat: bool = False
) -> Iterator[str]:
    """A message for each folder and reason. The paths are absolute."""
    cases, seen = {source.resolve() for source in sources}, set[Path]()
    for path in paths:
        if path.is_dir():
            for message in _left_in(path, cases, seen, is_in_case=False, is_hidden=False):
                yield message.replace(_NO_VOLUME, _NO_RADIOGRAPH) if is_flat else message


def _left_in(
    folder: Path, cases: set[Path], seen: set[Path], *, is_in_case: bool, is_hidden: bool
) -> Iterator[str]:
    if (real := folder.resolve()) in seen or is_by_product(folder):
        return
    seen.add(real)
    is_in_case = real in cases or (is_in_case and not is_hidden)
    try:
        files, folders = listing(folder, with_hidden=True)
    except OSError:
        return  # It is a case, whose reading names the fault.
    headed = {case_name(file, _HEADERS) for file in files if suffix_among(file, _HEADERS)}
    if real in cases and is_stack(folder):  # Its reader names the pictures that are no slices.
        files, is_in_case = [file for file in files if not is_picture(file)], False
    scans = set(scans_among(files))
    by_reason: dict[str, list[str]] = {}
    for file in files:
        with suppress(OSError):
            reason = _reason(file, headed, is_scan=file in scans, is_in_case=is_in_case)
            if reason and file.resolve() not in cases and not is_by_product(file):
                reason = "hidden" if is_hidden or file.name.startswith(".") else reason
                by_reason.setdefault(reason, []).append(file.name)
    for reason, names in by_reason.items():
        # A heap of slices is one scan, but each other file must be named.
        is_heap = all(suffix_among(Path(n), (".tif", ".tiff")) for n in names) or "DICOM" in reason
        yield f"left out of {folder} ({reason}): {some_of(names) if is_heap else ', '.join(names)}"
    # A hidden folder may be a file server's snapshots, so only its top is looked at.
    for inner in () if is_hidden else folders:
        hides = inner.name.startswith(".")
        yield from _left_in(inner, cases, seen, is_in_case=is_in_case, is_hidden=hides)


def _reason(file: Path, headed: Collection[str], *, is_scan: bool, is_in_case: bool) -> str:
    """Why this file would be left out; empty if it is nothing like a scan, or is part of one."""
    unpacked = Path(case_name(file, _PACKED) or file.name)
    if suffix_among(file, (".seg.nrrd",)) or (
        suffix_among(unpacked, _DATA) and case_name(unpacked, _DATA) in headed
    ):
        return ""
    if is_scan:
        is_label_map = file.parent.name == "labels"
        return "label maps" if is_label_map else "in the results folder, or beside unreadable files"
    looks_like_scan = suffix_among(file, _SCAN_LIKE) or suffix_among(unpacked, _SCAN_LIKE)
    if (looks_like_scan or not is_in_case) and is_dicom(file):
        return "" if is_in_case or file.name == "DICOMDIR" else _NO_VOLUME
    if is_picture(file):
        return "pictures that make no stack" * bool(looks_like_scan)
    return "not in a format that can be read; unpack it, or convert it to NRRD" * bool(
        looks_like_scan
    )


def series_of(source: Path) -> list[str]:
    """A message that lists a DICOM case's stacks, if there are several."""
    choices: dict[str, str] = {}
    if not suffix_among(source, SCAN_SUFFIXES) and not needs_spacing(source):
        try:
            # Asked for a series that is not there, the reader lists them all and reads no pixel.
            read_frames(source, series="none")
        except SeveralSeriesError as error:
            choices = error.choices
    listed = "; ".join(f"{name} ({text})" for name, text in choices.items())
    message = f"The other series were left out; --series chooses among {listed}."
    return [message] if len(choices) > 1 else []
