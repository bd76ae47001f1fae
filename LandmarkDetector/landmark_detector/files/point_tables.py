"""Tables of points (.csv, .tsv), as Slicer exports them and as spreadsheets save them."""

import csv
import io
import re
import unicodedata
from dataclasses import dataclass

import numpy as np

from landmark_detector.errors import LandmarkError
from landmark_detector.files.descriptions import describe
from landmark_detector.files.point_lists import TO_LPS, TO_MM, Point, PointList
from landmark_detector.files.tables import from_text
from landmark_detector.landmark import Landmark

_NAMES = {
    "label": ("label", "landmark", "name", "point", "id"),
    "case": ("case", "scan", "image", "specimen"),
    "defined": ("defined",),
    "description": ("description", "desc"),
    "status": ("status",),
}
_AXIS = re.compile(r"([lpsraxyz])(?:[ _]*[(\[]?([a-zµμ]?m)[)\]]?)?")
_FRAMES = {"lps": "LPS", "ras": "RAS", "xyz": "LPS"}
_BLANK = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?\d{1,3}([.,' ])\d{3}(\1\d{3})*(?!\1)[.,]\d+")
_SUMMARY_ROWS = ("total", "sum", "mean", "average")
_TITLE_ROWS = 20


@dataclass(frozen=True)
class _Header:
    row: int
    cells: list[str]
    columns: dict[str, int]
    axes: str
    units: list[float]


def parse_point_table(text: str) -> dict[str, PointList]:
    """The points by case; under "" if the table has no column for the case."""
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        rows = [[cell.strip() for cell in row] for row in reader]
        if header := _find_header(rows):
            return _read_rows(rows, header)
    raise LandmarkError("no header row with a label column and l,p,s or r,a,s or x,y,z")


def _find_header(rows: list[list[str]]) -> _Header | None:
    for number, row in enumerate(rows[:_TITLE_ROWS]):
        cells = [cell.lower().lstrip("# ") for cell in row]
        matches = [(found, n) for n, cell in enumerate(cells) if (found := _AXIS.fullmatch(cell))]
        columns = {found[1]: n for found, n in matches}
        units = {found[1]: found[2] or "mm" for found, _ in matches}
        for role, names in _NAMES.items():
            if name := next((name for name in names if name in cells), None):
                columns[role] = cells.index(name)
        axes = next((axes for axes in _FRAMES if set(axes) <= units.keys()), None)
        if axes and "label" in columns:
            if len(matches) > len(units) or any(units[axis] not in TO_MM for axis in axes):
                raise LandmarkError(f"row {number + 1} has a column twice, or an unknown unit")
            return _Header(number, row, columns, axes, [TO_MM[units[axis]] for axis in axes])
    return None


def _plain(number: str) -> str:
    """Without a separator of thousands, where a decimal mark after it makes it unambiguous."""
    number = unicodedata.normalize("NFKC", number).lower().replace("\u2212", "-")
    grouped = _GROUPED.fullmatch(number)
    return number.replace(grouped[1], "") if grouped else number


def _read_rows(rows: list[list[str]], header: _Header) -> dict[str, PointList]:
    by_case: dict[str, list[Point]] = {}
    marks: set[str] = set()
    for number, row in enumerate(rows[header.row + 1 :], header.row + 2):
        if not any(row) or row == header.cells:
            continue
        if any(row[len(header.cells) :]):
            raise LandmarkError(f"row {number} has more fields than the header; decimal commas?")
        cell = {role: (row[n] if n < len(row) else "") for role, n in header.columns.items()}
        if cell["label"].lower().rstrip(":") in _SUMMARY_ROWS:
            continue
        numbers = [_plain(cell[axis]) for axis in header.axes]
        position = None
        if not (
            all(n in _BLANK for n in numbers) or cell.get("defined", "").lower() in ("0", "false")
        ):
            marks.update(mark for mark in ".," if mark in "".join(numbers))
            if not all(map(_NUMBER.fullmatch, numbers)):
                raise LandmarkError(f"row {number}: {' | '.join(numbers)} is not three numbers")
            if len(marks) > 1:
                raise LandmarkError(f"row {number}: the numbers mix decimal points and commas")
            position = np.array([n.replace(",", ".") for n in numbers], float) * header.units
            position *= TO_LPS[_FRAMES[header.axes]]
        if position is not None and cell.get("case") == "":
            raise LandmarkError(f"row {number} names no case")
        label, description = from_text(cell["label"]), cell.get("description", "")
        for status in ("found", "doubtful", "accepted"):
            # Our own table: these rows are not a person's corrections.
            if position is not None and cell.get("status") == status:
                description = describe(Landmark(label, status, tuple(position.tolist())))
        point = Point(label, position, description)
        if position is not None or cell.get("case") != "":
            by_case.setdefault(from_text(cell.get("case", "")), []).append(point)
    return {
        case: PointList(tuple(points), header.axes != "xyz") for case, points in by_case.items()
    }
