"""A table of patients' heights and weights, as spreadsheets save it."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from landmark_detector.core.errors import LandmarkError, naming
from landmark_detector.core.labels import folded
from landmark_detector.io.point_lists import is_blank, read_text
from landmark_detector.io.scans import typed_case_key
from landmark_detector.io.tables import SUMMARY_ROWS, TITLE_ROWS, from_text, spreadsheet_rows

_CASE = re.compile(r"(case|patient|subject|participant|scan)( ?(id|name|no|number))?|id|name")
_VALUE = re.compile(r"(?P<number>\d+[.,]?\d*(e[+-]?\d+)?) ?(?P<unit>[a-z]*)\.?")


@dataclass(frozen=True)
class BodySize:
    height_cm: float
    weight_kg: float


@dataclass(frozen=True)
class _Measure:
    name: str
    units: dict[str, float]
    """Each in centimetres or kilograms."""
    least: float
    most: float
    evident: dict[str, tuple[float, float]]
    """The units that numbers in these ranges must have, where none is written."""


_INCH, _POUND = 2.54, 0.45359237
# Under 100, a height may be a child's centimetres or an adult's inches.
_HEIGHT = _Measure(
    "height",
    {"cm": 1, "m": 100, "mm": 0.1, "in": _INCH, "inch": _INCH, "inches": _INCH},
    30,
    260,
    {"m": (0.3, 2.6), "cm": (100, 260)},
)
_WEIGHT = _Measure(
    "weight", {"kg": 1, "g": 0.001, "lb": _POUND, "lbs": _POUND, "pounds": _POUND}, 0.5, 400, {}
)
# Beside a metric height a bare weight is taken as kilograms, unless the body mass index then lies
# outside these bounds: an index of 20 reads as 44 if the weight is in pounds.
_EVIDENT_BMI = (10, 44)
_POSSIBLE_BMI = (5, 100)  # from the smallest newborn to the largest patient that a scanner takes
_METRIC = ("cm", "m", "mm")


def read_body_sizes(path: Path, warn: Callable[[str], None]) -> dict[str, BodySize]:
    """By the key of each case's name. A row that lacks its height or its weight is left out."""
    with naming(path):
        if not path.is_file():
            raise LandmarkError("there is no such file")
        try:
            for _, rows in spreadsheet_rows(read_text(path)):
                for number, row in enumerate(rows[:TITLE_ROWS]):
                    if columns := _columns(row):
                        return _read(rows, number, columns, lambda text: warn(f"{path}: {text}"))
        except csv.Error as error:
            raise LandmarkError(f"it is not a CSV table ({error})") from None
        raise LandmarkError("no header row with the columns case, height_cm and weight_kg")


def _columns(row: list[str]) -> list[tuple[int, str]]:
    """The places and units of the case, the height and the weight; empty for another row."""
    cells = [" ".join(re.sub(r"[\W_]+", " ", folded(cell)).split()) for cell in row]
    cases = [n for n, cell in enumerate(cells) if _CASE.fullmatch(cell)]
    columns = [(min(cases, key=lambda n: cells[n] != "case"), "")] if cases else []
    for measure in (_HEIGHT, _WEIGHT):
        pattern = rf"(?:body |patient )?{measure.name} ?(?:in (?=\w))?(\w*)"
        found = [(n, m[1]) for n, cell in enumerate(cells) if (m := re.fullmatch(pattern, cell))]
        known = [own for own in found if own[1] in ("", *measure.units)]
        if cases and len(known) > 1:
            raise LandmarkError(f"several columns hold a {measure.name}; keep one")
        columns += (known or found)[:1]
    return columns if len(columns) == 3 else []


def _read(
    rows: list[list[str]], top: int, columns: list[tuple[int, str]], warn: Callable[[str], None]
) -> dict[str, BodySize]:
    if rows[-1]:
        raise LandmarkError(f"row {len(rows)} opens a quotation mark that never closes")
    header, bodies, has_bare_weights = rows[top], dict[str, BodySize](), False
    for number, row in enumerate(rows[top + 1 :], top + 2):
        case, height, weight = (row[n] if n < len(row) else "" for n, _ in columns)
        with naming(f"row {number}"):
            if any(row[len(header) :]):
                raise LandmarkError("it has more fields than the header; decimal commas?")
            is_summary = folded(case).rstrip(":") in SUMMARY_ROWS
            if row == header or not case or is_summary or is_blank(height) or is_blank(weight):
                continue
            body = _body(height, columns[1][1], weight, columns[2][1])
            has_bare_weights |= not _number(weight, columns[2][1], _WEIGHT)[1]
            if bodies.setdefault(typed_case_key(from_text(case)), body) != body:
                raise LandmarkError(f"{case} has another height or weight in an earlier row")
    if has_bare_weights:
        warn(
            "weights without a unit are taken as kilograms; name the column weight_kg or weight_lb"
        )
    return bodies


def _body(height: str, height_unit: str, weight: str, weight_unit: str) -> BodySize:
    number, unit = _number(height, height_unit, _HEIGHT)
    evident = (own for own, (low, high) in _HEIGHT.evident.items() if low <= number <= high)
    unit = unit or next(evident, "")
    height_cm = _converted(number, unit, height, _HEIGHT)
    number, weight_unit = _number(weight, weight_unit, _WEIGHT)
    if unit in _METRIC and _has_bmi_within(_EVIDENT_BMI, height_cm, number):
        weight_unit = weight_unit or "kg"
    weight_kg = _converted(number, weight_unit, weight, _WEIGHT)
    if not _has_bmi_within(_POSSIBLE_BMI, height_cm, weight_kg):
        raise LandmarkError(
            f"no person has {height_cm:g} cm and {weight_kg:g} kg; check the columns and the units"
        )
    return BodySize(height_cm, weight_kg)


def _has_bmi_within(bounds: tuple[int, int], height_cm: float, weight_kg: float) -> bool:
    return bounds[0] < weight_kg / (height_cm / 100) ** 2 < bounds[1]


def _number(cell: str, unit: str, measure: _Measure) -> tuple[float, str]:
    if not (match := _VALUE.fullmatch(folded(cell).lstrip("+"))):
        raise LandmarkError(f"the {measure.name} {cell!r} is not a number")
    for own in filter(None, (unit, match["unit"])):
        if own not in measure.units:
            raise LandmarkError(f"the {measure.name}'s unit {own!r} is not {_some_units(measure)}")
    return float(match["number"].replace(",", ".")), match["unit"] or unit


def _converted(number: float, unit: str, cell: str, measure: _Measure) -> float:
    if not unit:
        raise LandmarkError(
            f"the unit of the {measure.name} {cell} is not clear; name {_some_units(measure)} in "
            f"the header, as in {measure.name}_{next(iter(measure.units))}"
        )
    if not measure.least <= (value := number * measure.units[unit]) <= measure.most:
        raise LandmarkError(f"the {measure.name} {number:g} {unit} is no person's; check its unit")
    return value


def _some_units(measure: _Measure) -> str:
    *some, last = (unit for unit in measure.units if len(unit) <= 2)
    return f"{', '.join(some)} or {last}"
