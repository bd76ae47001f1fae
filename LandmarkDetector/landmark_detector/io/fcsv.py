"""Slicer's fiducial lists (.fcsv), from Slicer 3 on."""

import csv
import re

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.io.point_lists import TO_LPS, Point, PointList

_SYSTEMS = {"0": "RAS", "RAS": "RAS", "1": "LPS", "LPS": "LPS"}
_LABEL, _DESCRIPTION, _STATUS = 11, 12, 14
_PLACED = ("", "2")


def parse_fcsv(text: str) -> PointList:
    # Slicer ends lines at LF only. A CR is left inside rows when it saves a Windows file again.
    lines = text.replace("\r", "" if "\n" in text else "\n").split("\n")
    header: dict[str, str] = {}
    rows: list[tuple[int, list[str]]] = []
    for number, line in enumerate(lines, 1):
        if comment := re.match(r'\s*"?#([^=]*)=?([^,;"]*)', line):
            header[comment[1].strip().lower()] = comment[2].strip()
        elif line.strip(", \t"):
            cells = csv.reader([line], skipinitialspace=True)
            rows.append((number, [cell.strip() for cell in next(cells)]))

    # Slicer 3 wrote label,x,y,z,sel,vis in RAS, and no version.
    is_old = "markups fiducial file version" not in header and all(len(r) <= 6 for _, r in rows)
    named = header.get("coordinatesystem", "RAS" if is_old else "LPS").upper()
    if named not in _SYSTEMS:
        raise LandmarkError(f"CoordinateSystem must be LPS or RAS, not {named!r}")
    return PointList(tuple(_point(number, row, is_old, _SYSTEMS[named]) for number, row in rows))


def _point(line: int, row: list[str], is_old: bool, system: str) -> Point:
    if len(row) < (4 if is_old else _LABEL + 1):
        hint = "; save it with commas and decimal points" * bool(re.search("[;\t]", "".join(row)))
        raise LandmarkError(f"line {line} has too few fields separated by commas{hint}")
    row = row + [""] * (_STATUS + 1 - len(row))
    flags = row[4:6] if is_old else row[_LABEL - 3 : _LABEL]
    if not all(flag in ("", "0", "1") for flag in flags):
        raise LandmarkError(
            f"line {line} has its fields out of place, as decimal commas would cause"
        )
    label = row[0] if is_old else row[_LABEL]
    if row[_STATUS] not in (*_PLACED, "0", "1", "3"):
        raise LandmarkError(
            f"line {line} has its fields out of place, as a comma in a label would cause"
        )
    if row[_STATUS] not in _PLACED or not any(row[1:4]):
        return Point(label, None, row[_DESCRIPTION])
    try:
        return Point(label, np.array(row[1:4], float) * TO_LPS[system], row[_DESCRIPTION])
    except ValueError:
        raise LandmarkError(f"line {line}: {', '.join(row[1:4])} is not three numbers") from None
