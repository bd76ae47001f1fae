"""The folder that `detect` fills: markups, pictures, maps and one table."""

import csv
from itertools import product
from pathlib import Path
from urllib.parse import quote

import SimpleITK as sitk

from landmark_detector.corrections import read_pins
from landmark_detector.errors import LandmarkError
from landmark_detector.files.atomic import staged_files
from landmark_detector.files.markups import write_markups
from landmark_detector.files.scans import itk_path
from landmark_detector.files.tables import (
    LANDMARK_COLUMNS,
    as_text,
    landmark_rows,
    read_table,
    write_table,
)
from landmark_detector.picture import draw_points
from landmark_detector.result import Result


class OutputFolder:
    """Adds to what an earlier run left, and overwrites no points that it did not write."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.table_path = folder / "landmarks.csv"
        self._read_rows()  # A foreign table stops the run before any work.

    def markups_path(self, case: str) -> Path:
        return self.folder / f"{case}.mrk.json"

    def picture_path(self, case: str) -> Path:
        return self.folder / f"{case}.png"

    def add(self, case: str, result: Result, *, maps: bool = False) -> None:
        """Write all of a case's files, or none."""
        self._refuse_to_overwrite(case, result)
        with staged_files(self.folder) as stage:
            write_markups(stage / self.markups_path(case).name, result.landmarks)
            draw_points(
                result.scan, result.landmarks, [case, *result.messages], result.evidence
            ).save(stage / self.picture_path(case).name, compress_level=3)
            if maps and result.evidence:
                _write_maps(stage / f"{case}_maps", result)
            # Read last, so that rows which another run has added meanwhile are kept.
            rows_by_case = self._read_rows() | {
                as_text(case): landmark_rows(case, result.landmarks)
            }
            rows = (row for rows in rows_by_case.values() for row in rows)
            write_table(stage / self.table_path.name, LANDMARK_COLUMNS, rows)

    def _read_rows(self) -> dict[str, list[list[str]]]:
        rows_by_case: dict[str, list[list[str]]] = {}
        if not self.table_path.exists():
            return rows_by_case
        try:
            header, *rows = read_table(self.table_path)
            if tuple(header) != LANDMARK_COLUMNS or any(len(row) != len(header) for row in rows):
                raise ValueError
            for row in rows:
                rows_by_case.setdefault(row[0], []).append(row)
        except (ValueError, OSError, csv.Error) as error:
            raise LandmarkError(
                f"{self.table_path} is not a table as detect writes it; "
                "move it or choose another folder"
            ) from error
        return rows_by_case

    def _refuse_to_overwrite(self, case: str, result: Result) -> None:
        path = self.markups_path(case)
        kept = {(pin.label, pin.position_lps_mm) for pin in result.pins}
        if path.exists() and {(pin.label, pin.position_lps_mm) for pin in read_pins(path)} - kept:
            raise LandmarkError(
                f"{path} holds points that were placed or moved by someone; "
                "keep them with --pins, or choose another folder"
            )


def _write_maps(folder: Path, result: Result) -> None:
    assert result.evidence is not None
    maps: list[tuple[str, str | None]] = [(kind, None) for kind in result.evidence.shared_kinds]
    maps += product(result.evidence.landmark_kinds, (point.label for point in result.landmarks))
    folder.mkdir()
    try:
        for kind, label in maps:
            name = kind if label is None else f"{kind}_{quote(label, safe=' ')}"
            sitk.WriteImage(result.map(kind, label), itk_path(folder / f"{name}.nrrd"), True, 1)
    except RuntimeError as error:
        raise OSError(0, "a map could not be written") from error
