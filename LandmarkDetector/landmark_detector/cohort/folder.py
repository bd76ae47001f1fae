"""The folder that `detect` fills.

A case's markups are the truth about its points. Its record is written after its files, so a case
with a record is whole. The tables are made again from the markups.
"""

import hashlib
import json
import shutil
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from landmark_detector.cohort.cases import Order, Outcome, Record
from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.landmark import Landmark
from landmark_detector.core.measurements import Measurement, measure
from landmark_detector.io.atomic import PARTIAL, staged_files, write_files
from landmark_detector.io.markups import markups_text, read_landmarks
from landmark_detector.io.records import from_record, to_record
from landmark_detector.io.scans import read_frames
from landmark_detector.io.tables import (
    LANDMARK_COLUMNS,
    MEASUREMENT_COLUMNS,
    landmark_rows,
    measurement_rows,
    write_table,
)

FORMAT_VERSION = 1
_STATE = ".landmark-detector"
_TABLES = ("landmarks.csv", "measurements.csv")


class OutputFolder:
    def __init__(self, folder: Path) -> None:
        self.folder, self._state = folder, folder / _STATE
        self._opened = time.time()
        self._model: dict[str, Any] = {}

    @property
    def model_name(self) -> str | None:
        """Of the model whose results are here."""
        about = self._read(self._state / "model.json")
        return str(about.get("name")) if about else None

    def claim(
        self, model_name: str, model_bytes: bytes, measurements: tuple[Measurement, ...]
    ) -> None:
        """Before any work: refuse another model's folder, and tables that we did not write."""
        digest = hashlib.sha256(model_bytes).hexdigest()
        self._model = {"name": model_name, "sha256": digest}
        self._model["measurements"] = to_record(measurements, "", {})
        there = self._read(self._state / "model.json")
        if there and there.get("sha256") != digest:
            raise LandmarkError(
                f"{self.folder} holds the results of another model, or another version of it "
                f"({there.get('name')}); choose another folder"
            )
        for table in _TABLES:
            self._require_ours(self.folder / table)

    def record(self, case: str) -> Record | None:
        return self._record(self._record_path(case))

    def records(self) -> Iterator[Record]:
        """By name."""
        paths = sorted(self._state.glob("cases/*.json"), key=lambda path: path.stem)
        return filter(None, map(self._record, paths))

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
            digests = {series: _digest(source, series) for series in {own.series for own in alike}}
            if record_of := [own for own in alike if own.digest == digests[own.series]]:
                known[source] = alike.pop(alike.index(record_of[0]))
        return known

    def is_done(self, order: Order) -> bool:
        record = self.record(order.case)
        return bool(
            record
            and not order.pins
            and (record.source, record.stamp) == (order.source, order.stamp)
            and order.series == record.series
            and (record.has_maps or not order.maps)
            and (record.has_picture or not order.picture)
            and all((self.folder / name).exists() for name in record.files)
        )

    def add(self, outcome: Outcome) -> None:
        """Write all of a case's files, or none. A person's points are never replaced."""
        record, files = outcome.record, dict(outcome.files)
        assert record is not None
        older = self.record(record.case)
        is_same_scan = older is not None and older.digest == record.digest
        by_file = dict(zip(record.markups, outcome.frames, strict=True))
        for name in {*record.markups, *(older.markups if older else ())}:
            if not _would_lose_edits(self.folder / name, by_file.get(name), outcome.frames[0]):
                continue
            if outcome.order.pins or not is_same_scan:
                raise LandmarkError(
                    f"{self.folder / name} holds points that someone has placed, moved or renamed; "
                    "keep them with --pins, or choose another folder"
                )
            del files[name]
        write_files(self.folder, files)
        state = {f"{_STATE}/model.json": self._model}
        state[f"{_STATE}/cases/{self._record_path(record.case).name}"] = asdict(record)
        for name in set(older.files if older else ()) - set(record.files):
            (self.folder / name).unlink(missing_ok=True)
        write_files(
            self.folder,
            {
                name: json.dumps({"version": FORMAT_VERSION, **fields}, indent=1).encode()
                for name, fields in state.items()
            },
        )

    def landmarks(self, record: Record) -> list[tuple[Landmark, ...]]:
        """Each frame's points as they are now, with any corrections."""
        return [read_landmarks(self.folder / name) for name in record.markups]

    def save_review(self, record: Record, frames: Sequence[Iterable[Landmark]]) -> None:
        texts = (markups_text(landmarks).encode() for landmarks in frames)
        write_files(self.folder, dict(zip(record.markups, texts, strict=True)))

    def is_reviewed(self, record: Record) -> bool:
        """Whether a person has decided on every point."""
        frames = (read_landmarks(self.folder / name) for name in record.markups)
        return all(point.pinned for landmarks in frames for point in landmarks)

    def write_tables(self, outdated: Collection[str] = ()) -> list[str]:
        """Returns what was wrong with any markups that had to be left out."""
        faults: dict[str, None] = {}

        def frames() -> Iterator[tuple[str, int, tuple[Landmark, ...]]]:
            for record in (own for own in self.records() if own.case not in outdated):
                try:
                    yield from (
                        (record.case, *frame) for frame in enumerate(self.landmarks(record))
                    )
                except LandmarkError as error:
                    faults[str(error)] = None

        rows = (row for case, n, points in frames() for row in landmark_rows(case, points, n))
        self._write_table("landmarks.csv", LANDMARK_COLUMNS, rows)
        if measurements := self._measurements():
            readings = ((case, measure(measurements, points), n) for case, n, points in frames())
            rows = (row for own in readings for row in measurement_rows(*own))
            self._write_table("measurements.csv", MEASUREMENT_COLUMNS, rows)
        for leftover in self.folder.glob(f"{PARTIAL}*"):
            self._remove_if_older(leftover)
        return list(faults)

    def _measurements(self) -> tuple[Measurement, ...]:
        path = self._state / "model.json"
        record = (self._read(path) or {}).get("measurements", [])
        try:
            return from_record(tuple[Measurement, ...], record)
        except ValueError:
            raise LandmarkError(f"{path} is damaged; delete it") from None

    def _write_table(
        self, name: str, columns: Sequence[str], rows: Iterable[Sequence[str]]
    ) -> None:
        """An empty file named by the table's digest marks it as ours."""
        self._require_ours(self.folder / name)
        with staged_files(self.folder) as stage:
            write_table(stage / name, columns, rows)
            mark = self._mark_of(stage / name)
            mark.touch()
        for other in set(self._state.glob(f"{name}.*")) - {mark}:
            self._remove_if_older(other)

    def _require_ours(self, table: Path) -> None:
        if table.exists() and not (table.is_file() and self._mark_of(table).exists()):
            raise LandmarkError(
                f"{table} has been edited, or is not from detect; move it or choose another folder"
            )

    def _mark_of(self, table: Path) -> Path:
        with table.open("rb") as file:
            return self._state / f"{table.name}.{hashlib.file_digest(file, 'sha256').hexdigest()}"

    def _remove_if_older(self, path: Path) -> None:
        """What is newer than this run may belong to another that is still going."""
        if path.exists() and path.stat().st_mtime < self._opened:
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(True)

    def _record_path(self, case: str) -> Path:
        return self._state / "cases" / f"{case.casefold()}.json"

    def _record(self, path: Path) -> Record | None:
        if not (fields := self._read(path)):
            return None
        try:
            record = Record(**fields)
            names = [Path(name) for name in (*record.files, *record.markups)]
            if any(name.is_absolute() or ".." in name.parts for name in names):
                raise TypeError
        except TypeError:
            raise LandmarkError(f"{path} is damaged; delete it") from None
        return record

    def _read(self, path: Path) -> dict[str, Any] | None:
        try:
            fields = json.loads(path.read_bytes())
            version = fields.pop("version")
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise LandmarkError(f"{path} is damaged; delete it") from None
        if version != FORMAT_VERSION:
            raise LandmarkError(f"{self.folder} is from a newer release; upgrade LandmarkDetector")
        return dict(fields)


def _digest(source: Path, series: str | None) -> int | None:
    try:
        return read_frames(source, series=series).digest
    except LandmarkError:
        return None


def _would_lose_edits(path: Path, new: Sequence[Landmark] | None, like: Sequence[Landmark]) -> bool:
    """Whether someone has pinned, renamed or deleted a point in a way that the new ones undo."""
    if not path.exists():
        return False
    there = read_landmarks(path)
    pins, kept = (
        {(p.label, p.position_lps_mm) for p in own if p.pinned} for own in (there, new or ())
    )
    return [p.label for p in there] != [p.label for p in like] or not pins <= kept
