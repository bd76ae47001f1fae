"""Finding the cases among files and folders, and giving each a name of its own."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING

from landmark_detector.cohort.records import is_by_product
from landmark_detector.io.flat_files import films_among
from landmark_detector.io.folders import is_dicom, listing, walk
from landmark_detector.io.scans import SCAN_SUFFIXES, case_key, case_name, scans_among, suffix_among
from landmark_detector.io.slices.numbering import is_picture, series_in
from landmark_detector.io.slices.stacks import is_stack

if TYPE_CHECKING:
    from landmark_detector.io.dicom.planes import Plane

_OUR_SUFFIXES = (".json", ".csv", ".png", ".html", ".nrrd")
_DETACHED = {".mhd": (".raw", ".zraw"), ".nhdr": (".raw", ".raw.gz"), ".hdr": (".img", ".img.gz")}
_SAMPLED_FILES = 5
# A cine's folder takes its name, and every file adds a suffix to it.
_RESERVED = (
    *("landmarks.csv", "measurements.csv", "cohort.html"),
    *("volumes.csv", "function.csv", "wall.csv", "volume_curves.csv", "function.html"),
)
_LONGEST_NAME_BYTES = 230


@dataclass(frozen=True)
class _Contents:
    """Of a folder and all under it."""

    cases: list[Path]
    studies: frozenset[object]
    files: tuple[object, ...]
    """Equal for two copies of one DICOM export."""
    lone: tuple[object, ...] = ()
    """The study of each image that is alone in its folder."""


def find_sources(paths: Iterable[Path], output: Path) -> list[Path]:
    """Scans, stacks and DICOM folders, from absolute paths. A file always stands for itself."""
    sources, seen = [], {output.resolve()}
    for path in paths:
        sources += _look_in(path, seen - {path.resolve()}).cases if path.is_dir() else [path]
    return list(dict.fromkeys(sources))


def find_films(paths: Iterable[Path], output: Path) -> list[Path]:
    """As `find_sources` for a model of 2D images: each file is a case, and no folder a stack."""
    sources = []
    for path in paths:
        seen = {output.resolve()} - {path.resolve()}
        sources += _films_in(path, seen) if path.is_dir() else [path]
    return list(dict.fromkeys(sources))


def _films_in(folder: Path, avoided: set[Path]) -> list[Path]:
    """Volumes and meshes count too, so that each is refused by name."""
    if folder.resolve() in avoided or is_by_product(folder):
        return []
    try:
        files, folders = listing(folder)
    except PermissionError:
        return [folder]  # Reading it will name the fault.
    found = sorted({*_scans_in(files), *films_among(files)})
    for inner in _without_labels(folder, folders):
        found += _films_in(inner, avoided | {folder.resolve()})
    return found


def _scans_in(files: Sequence[Path]) -> list[Path]:
    scans = (file for file in scans_among(files) if not suffix_among(file, (".seg.nrrd",)))
    return [scan for scan in scans if not is_by_product(scan)]


def _without_labels(folder: Path, folders: list[Path]) -> list[Path]:
    """A data set's label maps are no scans."""
    return [own for own in folders if own.name != "labels" or folder / "images" not in folders]


def _look_in(folder: Path, avoided: set[Path]) -> _Contents:
    """A DICOM case is the highest folder that holds one study and no other scan."""
    if folder.resolve() in avoided or is_by_product(folder):
        return _Contents([], frozenset(), ())
    try:
        files, folders = listing(folder)
        scans = _scans_in(files) + [folder] * is_stack(folder)
        others = [f for f in files if not suffix_among(f, SCAN_SUFFIXES) and not is_picture(f)]
        headers = _some_headers(others)
    except PermissionError:
        return _Contents([folder], frozenset([folder]), ())  # Reading it will name the fault.
    if len({own[0].study for own in headers if own and len(own) > 1}) > 1:
        scans, headers = scans + list(filter(is_dicom, others)), []  # Each file is a volume.
    folders = _without_labels(folder, folders)
    parts = [_look_in(inner, avoided | {folder.resolve()}) for inner in folders]
    planes = [plane for own in headers for plane in own or ()]
    lone = (
        *(p.study for p in planes if len(planes) == 1),
        *(s for part in parts for s in part.lone),
    )
    study = _study_of(folder, planes, headers.count(None), lone)
    sample = (
        len(others) * bool(planes),
        *((p.series, p.instance_number, *p.origin_lps_mm) for p in planes),
    )
    inner_cases = [case for part in parts for case in part.cases]
    with_dicom = [part for part in parts if part.studies]
    studies = frozenset([study] if study else []).union(*(part.studies for part in parts))
    if len({part.files for part in with_dicom}) < len(with_dicom) and not study:
        studies |= {folder}
    loose = scans + [case for case in inner_cases if not case.is_dir() or is_stack(case)]
    if len(studies) == 1 and (study or len(with_dicom) > 1 or not loose):
        cases = [folder, *loose]
    else:
        apart = [case for part in parts if part.studies != {study} for case in part.cases]
        cases = [folder] * bool(study) + scans + apart
    return _Contents(
        cases, studies, (sample, *(part.files for part in with_dicom)), () if studies else lone
    )


def _study_of(
    folder: Path, planes: Sequence["Plane"], damaged: int, lone: Sequence[object]
) -> object:
    """Of the folder's own images; None if they make no case."""
    if len(planes) > 1:
        [(study, _)] = Counter(plane.study for plane in planes).most_common(1)
        return study
    if damaged > 1:
        return folder  # Files that are all damaged are a case, which must be reported.
    if len(lone) > 1 and len(set(lone)) == 1:
        return lone[0]  # A folder for each slice.
    return None


def _some_headers(files: Sequence[Path]) -> list["list[Plane] | None"]:
    """Of a few DICOM files, spread over the folder."""
    spread = sorted(range(len(files)), key=lambda n: n % max(len(files) // _SAMPLED_FILES, 1))
    drawn = list(islice(filter(is_dicom, (files[n] for n in spread)), _SAMPLED_FILES))
    if not drawn:
        return []
    from landmark_detector.io.dicom.planes import quietly, read_planes

    with quietly():
        return [read_planes(file) for file in drawn]


def stamp_of(source: Path) -> list[int]:
    """Changes when the scan does: its bytes in all, and when they were last written."""
    data = map(source.with_suffix, _DETACHED.get(source.suffix.lower(), ()))
    files = [source, *data]
    try:
        if source.is_dir() and is_stack(source):
            files = [file for series in series_in(source) for _, file in series]
        elif source.is_dir():
            every = (file for _, own in walk(source) for file in own)
            files = [file for file in every if not suffix_among(file, _OUR_SUFFIXES)]
        stats = [file.stat() for file in files if file.exists()]
    except OSError:
        return [0, 0]
    return [sum(s.st_size for s in stats), max((s.st_mtime_ns for s in stats), default=0)]


def name_cases(
    sources: Sequence[Path], is_free: Callable[[str], bool] = lambda name: True
) -> dict[str, Path]:
    """Where names would collide, even only on a disk that ignores case, folders tell them apart.

    Where those cannot, numbers do.
    """
    options = {source: _names_for(source) for source in sources}
    names = {source: next(own) for source, own in options.items()}
    plain, unnamed = dict(names), []
    while True:
        counts = Counter(case_key(name) for name in (*names.values(), *_RESERVED))
        clashing = [s for s, n in names.items() if counts[case_key(n)] > 1 or not is_free(n)]
        if not clashing:
            break
        for source in clashing:
            names[source] = next(options[source], "")
            if not names[source]:
                del names[source]
                unnamed.append(source)
    for source in unnamed:
        numbered = (plain[source] + f"_{n}" * (n > 1) for n in count(1))
        names[source] = next(n for n in numbered if case_key(n) not in counts and is_free(n))
        counts[case_key(names[source])] = 1
    return {name: source for source, name in names.items()}


def _names_for(source: Path) -> Iterator[str]:
    own = (source.name if source.is_dir() else case_name(source)).lstrip(".") or "scan"
    folders = source.parts[1:-1]
    for depth in range(len(folders) + 1):
        above = folders[len(folders) - depth :]
        for last in (own, source.name.replace(".", "_"))[: 1 + bool(depth)]:
            name = "_".join([*above, last]).encode(errors="replace")[-_LONGEST_NAME_BYTES:]
            yield name.decode(errors="ignore").replace("?", "_").lstrip(".") or "scan"
