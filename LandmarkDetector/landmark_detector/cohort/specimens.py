"""A cohort's points with every landmark in one order, as analyses of shape need them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from landmark_detector.cohort.folder import OutputFolder
from landmark_detector.cohort.records import Record
from landmark_detector.cohort.rounds import History, checksum_of
from landmark_detector.core.errors import LandmarkError, some_of
from landmark_detector.core.labels import known_labels, number_of
from landmark_detector.core.landmark import Landmark, positions_of
from landmark_detector.heart.beat import key_frames
from landmark_detector.io.dataset import load_dataset
from landmark_detector.io.markups import read_landmarks
from landmark_detector.io.scans import case_key
from stratified_forest.arrays import Array


@dataclass(frozen=True, eq=False)
class Specimens:
    labels: tuple[str, ...]
    landmarks: list[tuple[str, tuple[Landmark, ...]]]
    """Each one's name, and a point for each label."""
    messages: tuple[str, ...]
    """What was left out."""


def read_specimens(source: Path) -> Specimens:
    """Of a results folder as its markups are now, or of a data set. Each frame is a specimen."""
    folder = OutputFolder(source)
    if records := list(folder.records()):
        return _of_results(folder, records)
    dataset = load_dataset(source, allow_doubtful=True)
    labels, numbers = dataset.labels, list(map(number_of, dataset.labels))
    # If no case is complete, a landmark that the fullest lacks would come last.
    if all(numbers) and len(set(numbers)) == len(numbers):
        labels = tuple(sorted(labels, key=lambda label: int(number_of(label))))
    cases = [(case.name, _in_order(case.landmarks, labels, case.name)[0]) for case in dataset.cases]
    return Specimens(labels, cases, dataset.unpaired)


def with_dataset(cohort: Specimens, dataset: Path) -> Specimens:
    """With the data set's cases, except those whose result was corrected after it was added."""
    by_key = {case_key(name): (name, own) for name, own in cohort.landmarks}
    added, strays, overruled = History.read(dataset).added, [], []
    for case in load_dataset(dataset, allow_doubtful=True).cases:
        _, there = by_key.get(key := case_key(case.name), ("", ()))
        is_touched, own = any(point.is_decided for point in there), checksum_of(case.landmarks)
        if not (is_touched and added.get(key, [])[1:] == [own]):
            ordered, others = _in_order(case.landmarks, cohort.labels, case.name)
            by_key[key] = case.name, ordered
            strays += [f"{label} in {case.name}" for label in others]
            overruled += [case.name] * (is_touched and checksum_of(there) != own)
    notes = {
        "Points that the model lacks are left out": strays,
        "Where the results and the data set differ, the data set's points stand": overruled,
    }
    messages = (f"{kind}: {some_of(own)}" for kind, own in notes.items() if own)
    landmarks = [by_key[key] for key in sorted(by_key)]
    return Specimens(cohort.labels, landmarks, (*cohort.messages, *messages))


def key_shapes(folder: OutputFolder, records: Sequence[Record], labels: Sequence[str]) -> Array:
    """(records, labels, 3) A cine gives its end-diastole. NaN where absent or unreadable."""
    shapes = np.full((len(records), len(labels), 3), np.nan)
    for shape, record in zip(shapes, records, strict=True):
        name = record.markups[next(iter(key_frames(record.phases).values()))]
        with suppress(LandmarkError):  # The tables warn of it.
            landmarks = read_landmarks(folder.folder / name)
            shape[:] = positions_of(_in_order(landmarks, labels, record.case)[0])
    return shapes


def _of_results(folder: OutputFolder, records: Sequence[Record]) -> Specimens:
    # Format 1 kept no labels.
    labels = records[0].model.labels or _commonest_labels(folder, records)
    specimens, strays = [], []
    for record in (record for record in records if not record.is_outdated):
        for number, landmarks in enumerate(folder.landmarks(record)):
            name = record.case + f"_frame_{number:03}" * (record.frame_count > 1)
            ordered, others = _in_order(landmarks, labels, name)
            specimens.append((name, ordered))
            strays += [f"{label} in {name}" for label in others]
    left_out = {
        "Cases whose scans have changed": [own.case for own in records if own.is_outdated],
        "Points that the model lacks": strays,
    }
    messages = (f"{kind} are left out: {some_of(own)}" for kind, own in left_out.items() if own)
    return Specimens(labels, specimens, tuple(messages))


def _commonest_labels(folder: OutputFolder, records: Iterable[Record]) -> tuple[str, ...]:
    lists = Counter(tuple(p.label for p in own) for r in records for own in folder.landmarks(r))
    return lists.most_common(1)[0][0]


def _in_order(
    landmarks: Sequence[Landmark], labels: Sequence[str], case: str
) -> tuple[tuple[Landmark, ...], list[str]]:
    """A point for each label, and the labels that are left over."""
    own = [point.label for point in landmarks]
    if own == list(labels):
        return tuple(landmarks), []
    [paired] = known_labels(labels, {f"case {case}": own}).values()
    points = dict(zip(paired, landmarks, strict=True))
    ordered = tuple(points.pop(label, Landmark(label, "absent", pinned=True)) for label in labels)
    return ordered, list(points)
