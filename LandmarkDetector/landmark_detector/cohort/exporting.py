"""Handing a cohort's points over to morphometric programs, in one file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from landmark_detector.cohort.specimens import read_specimens, with_dataset
from landmark_detector.core.errors import LandmarkError, some_of
from landmark_detector.core.geometry import lie_at_zero_height
from landmark_detector.core.landmark import positions_of
from landmark_detector.io.ownership import Outputs
from landmark_detector.io.tps import tps_name, tps_text
from landmark_detector.io.wide_tables import morphoj_name, morphoj_text, wide_csv
from stratified_forest.arrays import Array

_Writer = Callable[[Sequence[str], Mapping[str, Array]], str]
_FORMATS: dict[str, tuple[_Writer, Callable[[str], str]]] = {
    ".tps": (tps_text, tps_name),
    ".txt": (morphoj_text, morphoj_name),
    ".csv": (wide_csv, str),
}
"""The text of the file, and a specimen's name as the format can hold it."""


@dataclass(frozen=True)
class ExportSummary:
    specimens: tuple[str, ...]
    labels: tuple[str, ...]
    """Both in the order of the file."""
    missing: int
    doubtful: int
    unreviewed: int
    """The points on which no person has decided, which include the doubtful ones."""
    messages: tuple[str, ...]


def export_cohort(
    source: str | PathLike[str],
    output: str | PathLike[str],
    dataset: str | PathLike[str] | None = None,
) -> ExportSummary:
    """A results folder's or a data set's points as TPS (.tps), for MorphoJ (.txt) or R (.csv).

    `dataset` adds the specimens that the results' model learnt from.
    """
    source, output = Path(source), Path(output)
    if output.suffix.lower() not in _FORMATS:
        raise LandmarkError(f"{output}: the name must end in .tps, .txt for MorphoJ, or .csv")
    text_of, name_of = _FORMATS[output.suffix.lower()]
    cohort = read_specimens(source)
    if dataset:
        cohort = with_dataset(cohort, Path(dataset))
    if not cohort.landmarks or not cohort.labels:
        raise LandmarkError(". ".join([f"{source}: there are no points", *cohort.messages]))
    positions, names = {}, dict[str, str]()
    for case, landmarks in cohort.landmarks:
        if (name := name_of(case)) in names:
            raise LandmarkError(f"{names[name]} and {case} would both be {name}; rename one")
        names[name], positions[name] = case, positions_of(landmarks)
    placed = np.vstack(list(positions.values()))
    if lie_at_zero_height(placed[~np.isnan(placed[:, 0])]):
        positions = {name: own[:, :2] for name, own in positions.items()}
    with Outputs(output.parent, ("export", source)).staged() as stage:
        text = text_of(cohort.labels, positions)
        (stage / output.name).write_bytes(text.encode(errors="replace"))

    points = [point for _, landmarks in cohort.landmarks for point in landmarks]
    doubted = [n for n, own in cohort.landmarks if any(p.status == "doubtful" for p in own)]
    notes = {
        "Some images are flipped, and an analysis in 2D will not turn them back:": _flipped(
            positions
        ),
        "Some points are doubtful; review": doubted,
        "This format cannot hold some names, so they are now": [n for n in names if n != names[n]],
    }
    return ExportSummary(
        tuple(names),
        cohort.labels,
        missing=sum(point.position_lps_mm is None for point in points),
        doubtful=sum(point.status == "doubtful" for point in points),
        unreviewed=sum(not point.is_decided for point in points),
        messages=(*cohort.messages, *(f"{k} {some_of(own)}." for k, own in notes.items() if own)),
    )


def _flipped(positions: Mapping[str, Array]) -> list[str]:
    """The 2D shapes that are mirror images of most."""
    fullest = min(positions.values(), key=lambda own: np.isnan(own).sum())
    if fullest.shape[1] > 2:
        return []
    sides: dict[bool, list[str]] = {False: [], True: []}
    for name, own in positions.items():
        if (shared := ~np.isnan(own + fullest)[:, 0]).sum() > 2:
            ours, theirs = (
                points[shared] - points[shared].mean(axis=0) for points in (own, fullest)
            )
            sides[bool(np.linalg.det(ours.T @ theirs) < 0)].append(name)
    return min(sides[True], sides[False], key=len)
