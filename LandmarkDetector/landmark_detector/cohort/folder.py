"""The folder that `detect` fills.

A case's markups are the truth about its points. Its record is written after its files, so a case
with a record is whole. The tables are made again from the markups.
"""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from landmark_detector.cohort.cases import DetectedCase
from landmark_detector.cohort.records import (
    ModelIdentity,
    Record,
    read_model_identity,
    read_record,
    to_json,
)
from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.landmark import Landmark
from landmark_detector.core.measurements import measure
from landmark_detector.core.resources import built_in_models
from landmark_detector.io.atomic import check_writable, put_files, write_files, writing_in
from landmark_detector.io.locks import locked
from landmark_detector.io.markups import read_landmarks, revised_markups
from landmark_detector.io.ownership import STATE, Outputs
from landmark_detector.io.scans import read_frames
from landmark_detector.io.spacing import Spacing
from landmark_detector.io.tables import (
    LANDMARK_COLUMNS,
    MEASUREMENT_COLUMNS,
    from_text,
    landmark_rows,
    measurement_rows,
    write_table,
)

_PATIENCE_SECONDS = 30
_LANDMARKS, _MEASUREMENTS = "landmarks.csv", "measurements.csv"


class OutputFolder:
    def __init__(self, folder: Path) -> None:
        self.folder, self._state = folder, folder / STATE
        self._tables = Outputs(folder)
        self._model_path = self._state / "model.json"

    @property
    def model_name(self) -> str | None:
        """Of the model that was last run here."""
        latest = read_model_identity(self._model_path)
        return latest.name if latest else None

    @contextmanager
    def alone(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """For a whole run, since the names that it gives depend on the cases that are here."""
        check_writable(self.folder)
        with locked(self.folder, "detect", _PATIENCE_SECONDS, on_wait):
            yield

    def claim(self, model: ModelIdentity) -> None:
        """Before any work: refuse other landmarks and edited tables, then take up this model."""
        latest, records = read_model_identity(self._model_path), list(self.records())
        for other in {latest, *(record.model for record in records)}:
            if other and not self._has_same_landmarks(model, other, records):
                raise LandmarkError(
                    f"{self.folder} holds the results of another model, with other landmarks "
                    f"({other.name}); choose another folder"
                )
        self._tables.check(_LANDMARKS, _MEASUREMENTS)
        # Records of format 1 take their model from model.json, so they are written before it is.
        if unlabelled := [record for record in records if not record.model.labels]:
            self.save_records(
                replace(own, model=replace(own.model, labels=model.labels)) for own in unlabelled
            )
        if (latest or records) and latest != model:
            self._save_model(model)

    def record(self, case: str) -> Record | None:
        return read_record(self._record_path(case), self._model_path)

    def records(self) -> Iterator[Record]:
        """By name."""
        paths = sorted(self._state.glob("cases/*.json"), key=lambda path: path.stem)
        return filter(None, (read_record(path, self._model_path) for path in paths))

    def worst_first(self) -> list[Record]:
        return sorted(self.records(), key=lambda record: -record.doubt)

    def known(self, stamps: Mapping[Path, list[int]]) -> dict[Path, Record]:
        """The records of these scans, also of those that have moved."""
        known, strays = {}, defaultdict(list)
        above = {folder for source in stamps for folder in source.parents}
        for record in self.records():
            if (source := Path(record.source)) in stamps:
                known[source] = record
            elif source in above or not source.exists():
                strays[record.stamp[0]].append(record)
        for source in (s for s in stamps if s not in known and strays.get(stamps[s][0])):
            alike = strays[stamps[source][0]]
            choices = {(own.series, own.spacing_mm) for own in alike}
            digests = {choice: _digest(source, *choice) for choice in choices}
            if record_of := [r for r in alike if r.digest == digests[r.series, r.spacing_mm]]:
                known[source] = alike.pop(alike.index(record_of[0]))
        return known

    def is_of(self, record: Record, source: Path, stamp: list[int]) -> bool:
        """Whether the record is of this scan, or of a copy."""
        if (record.source, record.stamp) == (str(source), stamp):
            return True
        return record.digest == _digest(source, record.series, record.spacing_mm)

    def is_touched(self, record: Record) -> bool:
        """Whether a person has pinned, renamed, added or deleted a point in any frame."""
        try:
            return any(
                _would_lose_edits(self.folder / name, (), record.model.labels)
                for name in record.markups
            )
        except LandmarkError:
            return True  # What cannot be read may hold their work. The tables warn of it.

    def add(self, detected: DetectedCase, *, has_pins: bool) -> Record:
        """Write all of a case's files, or none. A person's points are never replaced.

        Returns the record that now stands.
        """
        with writing_in(self.folder):  # A review may be saving its points.
            return self._add(detected, has_pins=has_pins)

    def _add(self, detected: DetectedCase, *, has_pins: bool) -> Record:
        record, files = detected.record, dict(detected.files)
        older = self.record(record.case)
        # The digest rounds the spacing more coarsely than micro-CT needs.
        is_same = older and (older.digest, older.spacing_mm) == (record.digest, record.spacing_mm)
        may_keep_edits = is_same and not has_pins
        is_new_model = older is not None and older.model.sha256 != record.model.sha256
        if older and may_keep_edits and is_new_model and self.is_touched(older):
            # A case is one model's throughout, so only the scan's whereabouts are taken over.
            kept = replace(
                older,
                source=record.source,
                stamp=record.stamp,
                series=record.series,
                is_outdated=False,
            )
            self.save_records([kept])
            return kept
        by_file = dict(zip(record.markups, detected.frames, strict=True))
        labels = (older or record).model.labels
        for name in {*record.markups, *(older.markups if older else ())}:
            if not _would_lose_edits(self.folder / name, by_file.get(name, ()), labels):
                continue
            if not may_keep_edits:
                raise LandmarkError(
                    f"{self.folder / name} holds points that someone has placed, moved or renamed; "
                    "keep them with --pins, or choose another folder"
                )
            del files[name]
        earlier = {self.folder / name for name in (older.files if older else ())}
        # These have just been seen to hold nothing of a person's that would be lost.
        cleared = {*(older.markups if older else ()), *(record.markups if has_pins else ())}
        outputs = Outputs(self.folder, recognises=earlier.__contains__, given_up=cleared)
        with outputs.staged() as stage:
            put_files(stage, files)
        for name in set(older.files if older else ()) - set(record.files):
            outputs.remove(name)
        if not self._model_path.exists():
            self._save_model(record.model)
        self.save_records([record])
        return record

    def save_records(self, records: Iterable[Record]) -> None:
        self._save_state({self._record_path(record.case): record for record in records})

    def landmarks(self, record: Record) -> list[tuple[Landmark, ...]]:
        """Each frame's points as they are now, with any corrections."""
        return [read_landmarks(self.folder / name) for name in record.markups]

    def save_review(self, record: Record, frames: Sequence[Iterable[Landmark]]) -> None:
        files = zip(record.markups, frames, strict=True)
        texts = {name: revised_markups(self.folder / name, own).encode() for name, own in files}
        write_files(self.folder, texts)

    def is_reviewed(self, record: Record) -> bool:
        """Whether a person has decided on every point."""
        frames = (read_landmarks(self.folder / name) for name in record.markups)
        return all(point.is_decided for landmarks in frames for point in landmarks)

    def write_tables(self) -> list[str]:
        """Returns what was wrong with any markups that had to be left out."""
        with self._tables.staged() as stage:
            return self._write_tables(stage)

    def _write_tables(self, stage: Path) -> list[str]:
        faults: dict[str, None] = {}
        records = [record for record in self.records() if not record.is_outdated]

        def frames() -> Iterator[tuple[Record, int, tuple[Landmark, ...]]]:
            for record in records:
                try:
                    yield from ((record, *frame) for frame in enumerate(self.landmarks(record)))
                except LandmarkError as error:
                    faults[str(error)] = None

        rows = (row for own, n, points in frames() for row in landmark_rows(own.case, points, n))
        write_table(stage / _LANDMARKS, LANDMARK_COLUMNS, rows)
        if any(own.model.measurements for own in records) or (self.folder / _MEASUREMENTS).exists():
            rows = (
                row
                for own, n, points in frames()
                for row in measurement_rows(own.case, measure(own.model.measurements, points), n)
            )
            write_table(stage / _MEASUREMENTS, MEASUREMENT_COLUMNS, rows)
        return list(faults)

    def _has_same_landmarks(
        self, model: ModelIdentity, other: ModelIdentity, records: Sequence[Record]
    ) -> bool:
        labels = set(model.labels)
        if other.labels:
            return labels == set(other.labels)
        if other.sha256 == model.sha256 or other.name == model.name in built_in_models():
            return True
        # Format 1 kept only the count. The labels are in files that people may have edited.
        if any(sum(own.statuses.values()) != len(labels) * own.frame_count for own in records):
            return False
        found = self._label_sets(records)
        if whole := [own for own in found if len(own) == len(labels)]:
            return labels in whole
        return all(own < labels or own > labels for own in found)

    def _label_sets(self, records: Iterable[Record]) -> list[set[str]]:
        """Each frame's labels, as they are now and as they were when the table was written."""
        found: dict[object, set[str]] = defaultdict(set)
        for name in (name for record in records for name in record.markups):
            with suppress(LandmarkError):
                found[name] = {point.label for point in read_landmarks(self.folder / name)}
        with (
            suppress(OSError, ValueError, csv.Error),
            (self.folder / _LANDMARKS).open(newline="", encoding="utf-8") as table,
        ):
            for case, frame, label, *_ in islice(csv.reader(table), 1, None):
                found[case, frame].add(from_text(label))
        return list(found.values())

    def _save_model(self, model: ModelIdentity) -> None:
        self._save_state({self._model_path: model})

    def _save_state(self, documents: Mapping[Path, ModelIdentity | Record]) -> None:
        write_files(
            self.folder,
            {str(path.relative_to(self.folder)): to_json(own) for path, own in documents.items()},
        )

    def _record_path(self, case: str) -> Path:
        return self._state / "cases" / f"{case.casefold()}.json"


def _digest(source: Path, series: str | None, spacing_mm: Spacing | None) -> int | None:
    try:
        return read_frames(source, series=series, spacing_mm=spacing_mm).digest
    except LandmarkError:
        return None


def _would_lose_edits(path: Path, new: Sequence[Landmark], labels: Sequence[str]) -> bool:
    """Whether someone has pinned, renamed or deleted a point in a way that the new ones undo."""
    if not path.exists():
        return False
    there = read_landmarks(path)
    pins, kept = ({(p.label, p.position_lps_mm) for p in own if p.pinned} for own in (there, new))
    return [p.label for p in there] != list(labels) or not pins <= kept
