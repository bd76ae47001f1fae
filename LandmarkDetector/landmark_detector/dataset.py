"""Folders of scans with their landmarks."""

import json
import re
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import numpy as np

from landmark_detector.errors import LandmarkError
from landmark_detector.files.markups import MARKUPS_SUFFIXES, read_markups
from landmark_detector.files.scans import SCAN_SUFFIXES, case_name, read_scan, suffix_among
from landmark_detector.scan import Scan
from stratified_forest.arrays import Array

_VISIT_SUFFIX = re.compile(r"[_-](ED|ES|(visit|frame|phase|ses)[_-]?\d+)$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    subject: str
    scan_path: Path
    points_lps_mm: dict[str, Array]
    label_map_path: Path | None = None

    def read_scan(self) -> Scan:
        """The scan, once it is sure that the points lie in it."""
        scan = read_scan(self.scan_path)
        for label, point in self.points_lps_mm.items():
            if not scan.grid.contains(point, slack_mm=float(scan.grid.spacing_mm.max())):
                raise LandmarkError(
                    f"case {self.name}: {label!r} lies outside the scan; "
                    "the points may belong to another scan or coordinate frame"
                )
        return scan

    def points_in_order(self, labels: tuple[str, ...]) -> Array:
        """(labels, 3) NaN where the case lacks the landmark."""
        return np.array([self.points_lps_mm.get(label, np.full(3, np.nan)) for label in labels])


@dataclass(frozen=True)
class Description:
    """What `dataset.json` says."""

    description: str = ""
    definitions: dict[str, str] = field(default_factory=dict)
    subjects: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Dataset:
    cases: tuple[Case, ...]
    about: Description = field(default_factory=Description)

    @property
    def labels(self) -> tuple[str, ...]:
        """Every label in use, in the order of the most complete case."""
        fullest_first = sorted(self.cases, key=lambda case: -len(case.points_lps_mm))
        return tuple(dict.fromkeys(label for case in fullest_first for label in case.points_lps_mm))

    def of_subjects(self, subjects: set[str]) -> "Dataset":
        return replace(self, cases=tuple(case for case in self.cases if case.subject in subjects))


def load_dataset(
    folder: str | PathLike[str], description: str | PathLike[str] | None = None
) -> Dataset:
    """Pair scans with markups by case name. `description` replaces the folder's dataset.json."""
    folder = Path(folder)
    if not folder.is_dir():
        raise LandmarkError(f"{folder}: no such folder")
    nested = (folder / "images").is_dir()
    scans = _files_by_case(folder / "images" if nested else folder, SCAN_SUFFIXES)
    markups = _files_by_case(folder / "landmarks" if nested else folder, MARKUPS_SUFFIXES)
    label_maps = _files_by_case(folder / "labels", SCAN_SUFFIXES)
    if not scans:
        raise LandmarkError(f"{folder}: no NIfTI, NRRD or MetaImage scans here or in images/")
    for unpaired, lacking in (
        (scans.keys() - markups, "a .mrk.json file"),
        (markups.keys() - scans, "a scan"),
        (label_maps.keys() - scans, "a scan, in labels/"),
    ):
        if unpaired:
            names = sorted(unpaired)
            more = f" and {len(names) - 5} more" if len(names) > 5 else ""
            raise LandmarkError(f"{folder}: cases without {lacking}: {', '.join(names[:5])}{more}")
    own = folder / "dataset.json"
    about = Description()
    if description or own.exists():
        about = _read_description(Path(description or own))
    cases = [
        Case(
            name,
            about.subjects.get(name, _VISIT_SUFFIX.sub("", name)),
            path,
            read_markups(markups[name]),
            label_maps.get(name),
        )
        for name, path in scans.items()
    ]
    return Dataset(tuple(cases), about)


def _files_by_case(folder: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(folder.glob("*")):
        if path.name.startswith(".") or not suffix_among(path, suffixes):
            continue
        name = case_name(path, suffixes)
        if name in files:
            raise LandmarkError(f"{files[name]} and {path.name} are both the case {name!r}")
        files[name] = path
    return files


def _read_description(path: Path) -> Description:
    try:
        fields = json.loads(path.read_bytes())
        about = Description(**{key: fields[key] for key in vars(Description()) if key in fields})
        texts = [about.description, *about.definitions.values(), *about.subjects.values()]
        if not all(isinstance(text, str) for text in texts):
            raise TypeError
    except OSError as error:
        raise LandmarkError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise LandmarkError(f"{path}: not valid JSON in UTF-8 ({error})") from error
    except (TypeError, AttributeError) as error:
        raise LandmarkError(
            f"{path}: 'description' must be text; 'definitions' and 'subjects' map names to text"
        ) from error
    return about
