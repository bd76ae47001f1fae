"""Tables of points (.csv, .tsv), as Slicer exports them and as spreadsheets save them."""

import re
from dataclasses import dataclass, replace

import numpy as np

from landmark_detector.core.errors import LandmarkError, naming
from landmark_detector.core.labels import folded
from landmark_detector.core.landmark import Landmark
from landmark_detector.io.descriptions import describe, described_point
from landmark_detector.io.point_lists import (
    TO_LPS,
    TO_MM,
    ImageAxes,
    Point,
    PointList,
    is_blank,
    labelled,
)
from landmark_detector.io.point_numbers import NUMBERS
from landmark_detector.io.scans import case_key
from landmark_detector.io.tables import SUMMARY_ROWS, TITLE_ROWS, from_text, spreadsheet_rows
from stratified_forest.arrays import Array

_NAMES = {
    "label": ("label", "landmark", "name", "point", "id"),
    "case": ("case", "scan", "image", "specimen"),
    "defined": ("defined",),
    "description": ("description", "desc"),
    "status": ("status",),
    "radius": ("radius90_mm",),
    "unit": ("unit", "units"),
}
_AXIS = re.compile(r"([lpsraxyz])(?:[ _]*[(\[]?([a-zμ]?m|px|pixels?)[)\]]?)?")
_FRAMES = {"lps": "LPS", "ras": "RAS", "xyz": "LPS", "lp": "LPS", "xy": "LPS"}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?\d{1,3}([.,' ])\d{3}(\1\d{3})*(?!\1)[.,]\d+")
_SPACED = re.compile(r"[+-]?\d{1,3}([' ])\d{3}(\1\d{3})*")
_MAYBE_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_FARTHEST_MM = 3000  # from any scanner's origin


@dataclass(frozen=True)
class _Header:
    row: int
    cells: list[str]
    columns: dict[str, int]
    axes: str
    units: list[str]
    """Empty where the header names none."""
    delimiter: str


class _Numbers:
    """Reads one table's coordinates, which must agree on what a point or a comma means."""

    def __init__(self) -> None:
        self._mark = ""
        self._is_decimal = False
        self._doubtful = ""

    def in_mm(self, texts: list[str], mm_per_unit: list[float]) -> Array:
        plain = list(map(_ungrouped, texts))
        if not all(map(_NUMBER.fullmatch, plain)):
            raise LandmarkError(f"{' | '.join(texts)} is not {NUMBERS[len(texts)]}")
        position = np.array([text.replace(",", ".") for text in plain], float) * mm_per_unit
        for text, mm in zip(plain, position, strict=True):
            if mark := re.search("[.,]", text):
                if self._mark not in ("", mark[0]):
                    raise LandmarkError("the numbers mix decimal points and commas")
                self._mark = mark[0]
                if _MAYBE_GROUPED.fullmatch(text) and abs(mm) < _FARTHEST_MM / 1000:
                    self._doubtful = self._doubtful or text
                else:
                    self._is_decimal = True
        return position

    def require_clear(self, delimiter: str) -> None:
        # Where points group thousands, commas do not separate fields.
        if self._doubtful and not self._is_decimal and (delimiter, self._mark) != (",", "."):
            raise LandmarkError(
                f"the {self._mark!r} in {self._doubtful} may mark decimals or thousands; "
                "save the numbers without separators of thousands, or with four decimals"
            )


def _ungrouped(number: str) -> str:
    """Without a separator of thousands, where it cannot be a decimal mark."""
    grouped = _GROUPED.fullmatch(number) or _SPACED.fullmatch(number)
    return number.replace(grouped[1], "") if grouped else number


def parse_point_table(text: str) -> dict[str, PointList]:
    """The points by case; under "" if the table has no column for the case."""
    for delimiter, rows in spreadsheet_rows(text):
        if header := _find_header(rows, delimiter):
            if rows[-1]:
                raise LandmarkError(f"row {len(rows)} opens a quotation mark that never closes")
            return _read_rows(rows, header)
    raise LandmarkError("no header row with a label column and l,p,s or r,a,s or x,y,z or x,y")


def _find_header(rows: list[list[str]], delimiter: str) -> _Header | None:
    for number, row in enumerate(rows[:TITLE_ROWS]):
        cells = [folded(cell).lstrip("# ") for cell in row]
        matches = [(found, n) for n, cell in enumerate(cells) if (found := _AXIS.fullmatch(cell))]
        columns = {found[1]: n for found, n in matches}
        units = {found[1]: _unit(found[2] or "") for found, _ in matches}
        for role, names in _NAMES.items():
            if name := next((name for name in names if name in cells), None):
                columns[role] = cells.index(name)
        axes = next((axes for axes in _FRAMES if set(axes) <= units.keys()), None)
        if axes and "label" in columns:
            own = {units[axis] for axis in axes}
            is_known = own <= {"", *TO_MM} or (axes, own) == ("xy", {"px"})
            if len(matches) > len(units) or not is_known:
                raise LandmarkError(f"row {number + 1} has a column twice, or an unknown unit")
            return _Header(number, row, columns, axes, [units[axis] for axis in axes], delimiter)
    return None


def _unit(name: str) -> str:
    return "px" if name.startswith("pixel") else name


def _image_axes(header: _Header) -> ImageAxes | None:
    if header.axes != "xy":
        return ImageAxes("lps") if header.axes == "lp" else None
    if "px" in header.units:
        return ImageAxes("px")
    return ImageAxes("mm" if any(header.units) or "unit" in header.columns else "")


def _read_rows(rows: list[list[str]], header: _Header) -> dict[str, PointList]:
    by_case: dict[str, list[Point]] = {}
    spellings: dict[str, str] = {}
    numbers = _Numbers()
    for number, row in enumerate(rows[header.row + 1 :], header.row + 2):
        # A single field is a heading or a note.
        if len(row) == 1 or not any(row) or row == header.cells:
            continue
        if any(row[len(header.cells) :]):
            raise LandmarkError(f"row {number} has more fields than the header; decimal commas?")
        with naming(f"row {number}"):
            cell = {role: (row[n] if n < len(row) else "") for role, n in header.columns.items()}
            if _is_summary(row, cell):
                continue
            case, point = from_text(cell.get("case", "")), _point(cell, header, numbers)
            if point.position is not None and cell.get("case") == "":
                raise LandmarkError("the point has no case")
        is_point = point.label or any(cell[axis].strip("-") for axis in header.axes)
        # A known case's row without label or numbers still holds its place among the others.
        if cell.get("case") != "" and (is_point or (case and case_key(case) in spellings)):
            by_case.setdefault(spellings.setdefault(case_key(case), case), []).append(point)
    numbers.require_clear(header.delimiter)
    is_lps, on_image = header.axes in ("lps", "ras"), _image_axes(header)
    return {
        case: PointList(labelled(points), is_lps, on_image=on_image)
        for case, points in by_case.items()
    }


def _is_summary(row: list[str], cell: dict[str, str]) -> bool:
    # A scan may well be called "mean" or "average".
    names = [cell["label"]] if cell["label"] else row
    return folded(cell.get("case", "")).rstrip(":") == "total" or any(
        folded(name).rstrip(":") in SUMMARY_ROWS for name in names
    )


def _point(cell: dict[str, str], header: _Header, numbers: _Numbers) -> Point:
    point = described_point(from_text(cell["label"]), None, cell.get("description", ""), "")
    label, description = point.label, point.description
    texts = [folded(cell[axis]) for axis in header.axes]
    if all(map(is_blank, texts)) or not _is_defined(cell.get("defined", "")):
        return point
    position = numbers.in_mm(texts, _mm_per_unit(header, folded(cell.get("unit", ""))))
    position = np.pad(position, (0, 3 - len(position))) * TO_LPS[_FRAMES[header.axes]]
    for status in ("found", "doubtful", "accepted"):
        # Our own table: these rows are not a person's corrections.
        if folded(cell.get("status", "")).rstrip(".") == status:
            description = describe(
                Landmark(label, status, tuple(position.tolist()), _radius_mm(cell))
            )
    return replace(point, position=position, description=description)


def _radius_mm(cell: dict[str, str]) -> float | None:
    text = folded(cell.get("radius", ""))
    return abs(float(text.replace(",", "."))) or None if _NUMBER.fullmatch(text) else None


def _is_defined(flag: str) -> bool:
    if re.fullmatch(r"0([.,]0*)?|false|no", folded(flag)):
        return False
    if re.fullmatch(r"1([.,]0*)?|true|yes|", folded(flag)):
        return True
    raise LandmarkError(f"'defined' must be 1 or 0, not {flag!r}")


def _mm_per_unit(header: _Header, in_row: str) -> list[float]:
    if "px" in header.units:
        return [1.0, 1.0]  # They stay pixels until their image is known.
    if in_row and (in_row not in TO_MM or set(header.units) - {"", in_row}):
        raise LandmarkError(f"the unit {in_row!r} is not um, mm, cm or m, or not the header's")
    return [TO_MM[unit or in_row or "mm"] for unit in header.units]
