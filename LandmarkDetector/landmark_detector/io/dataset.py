"""Folders of scans with their landmarks."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from os import PathLike
from pathlib import Path

import numpy as np

from landmark_detector.core.curves import Curve
from landmark_detector.core.errors import LandmarkError, naming, some_of
from landmark_detector.core.labels import folded, known_labels, pair_labels
from landmark_detector.core.landmark import Landmark
from landmark_detector.core.scan import Scan, to_image
from landmark_detector.core.surface import SurfaceScan
from landmark_detector.io.atomic import staged_files
from landmark_detector.io.curve_files import with_curve_files
from landmark_detector.io.flat_files import films_among, holds_one_slice
from landmark_detector.io.folders import listing
from landmark_detector.io.image_writing import write_image
from landmark_detector.io.markups import (
    MARKUPS_SUFFIXES,
    ONE_CASE_SUFFIXES,
    TABLE_SUFFIXES,
    read_point_lists,
    write_markups,
)
from landmark_detector.io.meshes import is_mesh, write_mesh
from landmark_detector.io.point_checks import require_own_points
from landmark_detector.io.point_frames import in_frame_of
from landmark_detector.io.point_lists import PointList
from landmark_detector.io.scans import (
    NOT_IN_FILE_NAMES,
    VOLUME_SUFFIXES,
    case_key,
    case_name,
    read_label_map,
    read_scan,
    scans_among,
    suffix_among,
    typed_case_key,
)
from landmark_detector.io.semilandmarks import share_points
from landmark_detector.io.slices.stacks import is_stack
from landmark_detector.io.spacing import GivenSpacing, Spacing, as_spacing
from landmark_detector.io.templates import Description, load_description
from stratified_forest.arrays import Array

_VISIT_SUFFIX = re.compile(r"[_-](ED|ES|(visit|frame|phase|ses)[_-]?\d+)$", re.IGNORECASE)
_DESCRIPTION = "dataset.json"
_PARTS = ("images", "meshes", "landmarks", "labels")
_ONE_KIND = "a data set holds meshes or volumes, not both"


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    subject: str
    scan_path: Path
    landmarks: tuple[Landmark, ...]
    """The placed points, each with the status that its file gives it."""
    label_map_path: Path | None = None
    spacing_mm: Spacing | None = None
    """It applies if the scan carries none."""

    @cached_property
    def points_lps_mm(self) -> dict[str, Array]:
        return {point.label: np.array(point.position_lps_mm) for point in self.landmarks}

    def read_unchecked(self) -> Scan:
        return read_scan(self.scan_path, spacing_mm=self.spacing_mm)

    def read_scan(self) -> Scan:
        """The scan, once it is sure that the points lie in it, or on its surface."""
        scan = self.read_unchecked()
        with naming(f"case {self.name}"):
            require_own_points(self.points_lps_mm, scan)
        return scan

    def read_label_map(self) -> Scan:
        """On its own grid. `check_label_maps` tells whether it belongs to the scan."""
        assert self.label_map_path is not None
        label_map = read_label_map(self.label_map_path)
        if not label_map.voxels.any():
            raise LandmarkError(f"case {self.name}: the label map marks nothing inside the scan")
        return label_map

    def points_in_order(self, labels: Sequence[str]) -> Array:
        """(labels, 3) NaN where the case lacks the landmark."""
        return np.array([self.points_lps_mm.get(label, np.full(3, np.nan)) for label in labels])


@dataclass(frozen=True, eq=False)
class Dataset:
    cases: tuple[Case, ...]
    about: Description = field(default_factory=Description)
    unpaired: tuple[str, ...] = ()
    """A message for each kind of file or name that was left out for want of a partner."""
    doubts: tuple[str, ...] = ()
    """A message if doubtful points were left out."""
    allows_doubtful: bool = False
    curves: tuple[Curve, ...] = ()
    semilandmarks: frozenset[str] = frozenset()
    """The labels of all points of curves and patches."""

    @property
    def labels(self) -> tuple[str, ...]:
        """Every label in use, in the order of the most complete case."""
        fullest_first = sorted(self.cases, key=lambda case: -len(case.points_lps_mm))
        return tuple(dict.fromkeys(label for case in fullest_first for label in case.points_lps_mm))

    def relabelled(self, known: Sequence[str]) -> "Dataset":
        """With each label that pairs with a known one spelt as that is."""
        names = _case_labels(known, {case.name: list(case.points_lps_mm) for case in self.cases})
        cases = (replace(c, landmarks=_named(c.landmarks, names[c.name])) for c in self.cases)
        new = {
            a: b for c in self.cases for a, b in zip(c.points_lps_mm, names[c.name], strict=True)
        }
        curves = tuple(curve.renamed(new) for curve in self.curves)
        semilandmarks = frozenset(new.get(label, label) for label in self.semilandmarks)
        return replace(self, cases=tuple(cases), curves=curves, semilandmarks=semilandmarks)


def _case_labels(known: Sequence[str], by_case: Mapping[str, list[str]]) -> dict[str, list[str]]:
    cases = {f"case {name}": name for name in by_case}
    paired = known_labels(known, {title: by_case[name] for title, name in cases.items()}, cases)
    return {name: paired[title] for title, name in cases.items()}


def _named(landmarks: Iterable[Landmark], labels: Sequence[str]) -> tuple[Landmark, ...]:
    return tuple(replace(p, label=label) for p, label in zip(landmarks, labels, strict=True))


def load_dataset(
    folder: str | PathLike[str],
    description: str | PathLike[str] | None = None,
    *,
    needs_points: bool = True,
    allow_doubtful: bool = False,
    spacing_mm: GivenSpacing = None,
) -> Dataset:
    """Pair scans with points by case name. `description` replaces the folder's dataset.json.

    Doubtful points are left out, unless they are allowed. `spacing_mm` is the voxel size of
    scans that carry none, unless dataset.json gives one for that very case.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise LandmarkError(f"{folder}: no such folder")
    own = (path for path in sorted(folder.glob("*"), reverse=True) if _is_description(path))
    description = description or next(own, None)
    about = load_description(description) if description else Description()
    about = replace(about, spacing_mm=as_spacing(spacing_mm) or about.spacing_mm)
    scan_folder, points_folder = _folders(folder)
    scans, label_maps = _scans(scan_folder), _by_case(folder / "labels", VOLUME_SUFFIXES)
    _require_one_kind(folder, scans.values())
    if not scans:
        raise LandmarkError(
            f"{folder}: no NIfTI, NRRD or MetaImage scans here or in images/, and no 2D images, "
            "slice stacks or meshes there or in meshes/"
        )
    lists, unreadable = _point_lists(folder, points_folder, scans)
    lists = with_curve_files(lists, scans, points_folder)
    if not needs_points:
        lists = {key: (path.name, PointList(())) for key, path in scans.items()} | lists
    lacking = {
        "Scans without points": [path.name for key, path in scans.items() if key not in lists],
        "Points without a scan": [name for key, (name, _) in lists.items() if key not in scans],
        "Label maps without a scan": [p.name for key, p in label_maps.items() if key not in scans],
    }
    unpaired = [
        f"{kind}: {some_of(names)}" for kind, names in lacking.items() if names
    ] + unreadable
    paired = {case_name(path): key for key, path in scans.items() if key in lists}
    if not paired:
        raise LandmarkError(f"{folder}: no scan pairs with points by name. " + ". ".join(unpaired))

    points = {name: _in_lps(lists[key][1], scans[key], about) for name, key in paired.items()}
    spelt = {name: [label for label, _ in own.placed] for name, own in points.items()}
    labels = _case_labels(list(about.definitions), spelt)
    subjects = _subjects(paired, about.subjects)
    shared = share_points(points, labels, about.semilandmarks, about.curves)
    cases, doubted = [], []
    for name, key in paired.items():
        landmarks = shared.landmarks[name]
        kept = tuple(p for p in landmarks if allow_doubtful or p.status != "doubtful")
        doubted += [name] * (kept != landmarks)
        spacing = about.spacing_of(scans[key])
        cases.append(Case(name, subjects[name], scans[key], kept, label_maps.get(key), spacing))
    known = list(dict.fromkeys(chain(about.definitions, *labels.values())))
    about = replace(about, pairs=[[_spelt(label, known) for label in p] for p in about.pairs])
    strays = {
        "Cases in 'subjects' without a scan": [
            name for name in about.subjects if typed_case_key(name) not in scans
        ],
        "Cases in 'spacing_mm' without a scan": [
            key for key in about.case_spacings_mm if key not in scans
        ],
        "Labels in 'pairs' without a landmark": [
            label for label in chain(*about.pairs) if label not in known
        ],
    }
    unpaired += [f"{kind}: {some_of(names)}" for kind, names in strays.items() if names]
    doubt = f"Doubtful points are left out until someone checks them: {some_of(doubted)}"
    return Dataset(
        tuple(cases),
        about,
        (*unpaired, *shared.notes),
        (doubt,) * bool(doubted),
        allow_doubtful,
        shared.curves,
        shared.semilandmarks,
    )


def _subjects(keys: Mapping[str, str], named: Mapping[str, str]) -> dict[str, str]:
    """By case name. A subject that is spelt in two ways would be validated against itself."""
    given: dict[str, str] = {}
    for case, subject in named.items():
        if folded(given.setdefault(typed_case_key(case), subject)) != folded(subject):
            raise LandmarkError(f"'subjects' gives case {case} two subjects")
    subjects = {name: given.get(key) or _VISIT_SUFFIX.sub("", name) for name, key in keys.items()}
    spellings: dict[str, str] = {}
    return {name: spellings.setdefault(folded(own), own) for name, own in subjects.items()}


def _spelt(label: str, known: Sequence[str]) -> str:
    return label if label in known else known_labels(known, {"'pairs'": [label]})["'pairs'"][0]


def add_case(
    folder: str | PathLike[str],
    name: str,
    scan: Scan,
    landmarks: Iterable[Landmark],
    *,
    curves: Sequence[Curve] = (),
    semilandmarks: Collection[str] = (),
    overwrite: bool = False,
    allow_doubtful: bool = False,
) -> None:
    """Put a scan and its points into a data set, which is made if need be.

    Only voxels and geometry, or triangles, are copied, so nothing in the scan's header comes
    along. The points keep their statuses, and doubtful ones are refused unless they are allowed.
    """
    folder, landmarks = Path(folder), list(landmarks)
    if not name or name.startswith(".") or NOT_IN_FILE_NAMES.search(name):
        raise LandmarkError(f"{name!r} cannot be a case's name, since it must name files")
    placed = {p.label: np.array(p.position_lps_mm) for p in landmarks if p.position_lps_mm}
    if is_surface := isinstance(scan, SurfaceScan):
        with naming(f"case {name}"):
            require_own_points(placed, scan)
    if not placed or not (is_surface or scan.grid.holds(np.array([*placed.values()])).all()):
        raise LandmarkError(f"case {name}: there are no points, or some lie outside the scan")
    pair_labels({f"case {name}": [p.label for p in landmarks if p.position_lps_mm is not None]})
    doubted = [point.label for point in landmarks if point.status == "doubtful"]
    if doubted and not allow_doubtful:
        raise LandmarkError(
            f"case {name}: some points are doubtful ({some_of(doubted)}); accept or correct them "
            "first, or allow doubtful points"
        )
    not_notes = tuple(suffix for suffix in MARKUPS_SUFFIXES if suffix != ".txt")
    files = case_files(folder, name, is_mesh=is_surface)
    present = _scans(files[0].parent), _by_case(files[1].parent, not_notes)
    _require_one_kind(folder, [*present[0].values(), files[0]])
    for file, by_case in zip(files, present, strict=True):
        there = by_case.get(case_key(name))
        if there and not (overwrite and there == file):
            raise LandmarkError(f"the data set already has {there}; choose another name")
    with staged_files(folder) as stage:
        scan_path, points_path = (stage / file.relative_to(folder) for file in files)
        for path in (scan_path, points_path):
            path.parent.mkdir(exist_ok=True)
        if isinstance(scan, SurfaceScan):
            write_mesh(scan.surface, scan_path)
        else:
            write_image(to_image(scan.voxels, scan.grid), scan_path)
        write_markups(points_path, landmarks, curves, semilandmarks)


def case_files(folder: Path, name: str, *, is_mesh: bool) -> tuple[Path, Path]:
    """Where `add_case` puts a case's scan and its points."""
    scans, points = _folders(folder, "meshes" if is_mesh else "images")
    return scans / (name + (".vtp" if is_mesh else ".nrrd")), points / f"{name}.mrk.json"


def _folders(folder: Path, if_empty: str = "images") -> tuple[Path, Path]:
    """Where the scans and the points are."""
    filled = [place for place in (folder / "images", folder / "meshes") if _scans(place)]
    if len(filled) > 1:
        raise LandmarkError(f"{folder}: both images/ and meshes/ hold scans; {_ONE_KIND}")
    if filled or (folder / "images").is_dir() or not _scans(folder):
        return (filled[0] if filled else folder / if_empty), folder / "landmarks"
    is_apart = (folder / "landmarks").is_dir() and not _files(folder, (".mrk.json", ".fcsv"))
    return folder, folder / "landmarks" if is_apart else folder


def _scans(folder: Path) -> dict[str, Path]:
    """Files, and folders of slices. Beside 3D scans, a picture counts only if it has markups."""
    if not folder.is_dir():
        return {}
    files, folders = listing(folder)
    stacks = [inner for inner in folders if inner.name not in _PARTS and is_stack(inner)]
    scans = scans_among(files) + stacks
    taken = {case_key(case_name(scan)) for scan in scans}
    films = [film for film in films_among(files) if case_key(case_name(film)) not in taken]
    if films and not all(map(holds_one_slice, scans)):
        places = (folder, folder / "landmarks", folder.parent / "landmarks")
        lists = (path for place in places for path in _files(place, ONE_CASE_SUFFIXES))
        marked = {case_key(case_name(path, ONE_CASE_SUFFIXES)) for path in lists}
        films = [film for film in films if case_key(case_name(film)) in marked]
    return _keyed(sorted(scans + films), case_name)


def _require_one_kind(folder: Path, scans: Iterable[Path]) -> None:
    examples = {is_mesh(path): path.name for path in scans}
    if len(examples) > 1:
        raise LandmarkError(
            f"{folder}: {examples[True]} is a mesh and {examples[False]} a volume; {_ONE_KIND}"
        )


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    listed = (path for path in sorted(folder.glob("*")) if suffix_among(path, suffixes))
    return [p for p in listed if not p.name.startswith((".", "~$")) and not _is_description(p)]


def _is_description(path: Path) -> bool:
    return path.name.lower() == _DESCRIPTION


def _by_case(folder: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    return _keyed(_files(folder, suffixes), lambda path: case_name(path, suffixes))


def _keyed(paths: Iterable[Path], name_of: Callable[[Path], str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in paths:
        first = files.setdefault(case_key(name_of(path)), path)
        if first != path:
            raise LandmarkError(f"{first} and {path.name} are files of one case; remove one")
    return files


def _point_lists(
    folder: Path, points_folder: Path, scans: dict[str, Path]
) -> tuple[dict[str, tuple[str, PointList]], list[str]]:
    """Each case's points with the name of their source, and notes on files that hold none."""
    paths = _files(points_folder, MARKUPS_SUFFIXES)
    paths += [path for path in _files(folder, TABLE_SUFFIXES) if path not in paths]
    own = {
        case_key(case_name(p, MARKUPS_SUFFIXES))
        for p in paths
        if suffix_among(p, ONE_CASE_SUFFIXES)
    }
    lists: dict[str, tuple[str, PointList]] = {}
    notes = []
    for path in paths:
        stem = case_name(path, MARKUPS_SUFFIXES)
        # A plain .json beside a scan that has markups is the scan's own side file.
        if suffix_among(path, MARKUPS_SUFFIXES) == ".json" and case_key(stem) in own:
            continue
        try:
            in_file = read_point_lists(path)
        except LandmarkError as error:
            if path.suffix.lower() == ".txt":
                continue  # Most are notes.
            if case_key(stem) in scans:
                raise
            notes.append(f"Left out: {error}")
            continue
        for case, points in in_file.items():
            key = typed_case_key(case) if case else case_key(stem)
            key = next((k for k in (key, *map(typed_case_key, points.aliases)) if k in scans), key)
            # `detect` writes a table beside the markups, and the markups are what people correct.
            if (case or points.aliases) and key in own:
                continue
            if key in lists:
                raise LandmarkError(
                    f"{lists[key][0]} and {path.name} both hold case {case or stem}"
                )
            lists[key] = (f"{case} in {path.name}" if case else path.name), points
    return lists, notes


def _in_lps(points: PointList, scan_path: Path, about: Description) -> PointList:
    if points.is_lps:
        return points
    scan = read_scan(scan_path, spacing_mm=about.spacing_of(scan_path))
    try:
        return in_frame_of(points, scan)
    except LandmarkError as error:
        raise LandmarkError(f"case {case_name(scan_path)}: {error}") from None
