"""CSV tables."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.landmark import Landmark
from landmark_detector.core.measurements import Reading
from landmark_detector.io.atomic import staged_files

LANDMARK_COLUMNS = ("case", "frame", "label", "status", "l_mm", "p_mm", "s_mm", "radius90_mm")
MEASUREMENT_COLUMNS = ("case", "frame", "measurement", "status", "value", "margin90", "unit")
SUMMARY_ROWS = ("total", "sum", "mean", "average")
TITLE_ROWS = 20
"""A user's table has its header among so many rows."""
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(text: str) -> str:
    """A user's text as a cell that no spreadsheet will run as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def from_text(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA_STARTS) else cell


def as_number(value: float | None) -> str:
    return "" if value is None or value != value else f"{value:.4f}"


def landmark_rows(case: str, landmarks: Iterable[Landmark], frame: int = 0) -> list[list[str]]:
    return [
        [
            *(as_text(case), str(frame), as_text(point.label), point.status),
            *map(as_number, (*(point.position_lps_mm or (None,) * 3), point.radius90_mm)),
        ]
        for point in landmarks
    ]


def measurement_rows(case: str, readings: Iterable[Reading], frame: int = 0) -> list[list[str]]:
    return [
        [
            *(as_text(case), str(frame), as_text(own.name), own.status),
            *(as_number(own.value), as_number(own.margin90), own.unit),
        ]
        for own in readings
    ]


def spreadsheet_rows(text: str) -> Iterator[tuple[str, list[list[str]]]]:
    """A user's table, split by each delimiter in turn.

    The last row is empty, unless a quotation mark has swallowed the rest of the file.
    """
    for delimiter in ",;\t|":
        lines = io.StringIO(f"{text}\n\n", newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        yield delimiter, [[cell.strip() for cell in row] for row in reader]


def read_table(path: Path, *layouts: Sequence[str]) -> list[list[str]]:
    """The rows of a table that has one of these headers."""
    with path.open(newline="", encoding="utf-8") as file:
        rows = csv.reader(file)
        if next(rows, None) not in [list(columns) for columns in layouts]:
            raise LandmarkError(f"{path} holds something else")
        return list(rows)


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(chain([columns], rows))


def save_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A failure leaves the older table as it was."""
    with staged_files(path.parent) as stage:
        write_table(stage / path.name, columns, rows)


def table_text(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(chain([columns], rows))
    return text.getvalue()
