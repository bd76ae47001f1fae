"""Slicer's fiducial lists (.fcsv), from Slicer 3 on."""

import csv
import re

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.io.descriptions import described_point
from landmark_detector.io.point_lists import TO_LPS, Point, PointList, is_blank, labelled

_SYSTEMS = {"0": "RAS", "RAS": "RAS", "1": "LPS", "LPS": "LPS"}
_VERSION = "markups fiducial file version"
_SLICER_3_FIELDS = 6  # label,x,y,z,sel,vis
_LABEL, _DESCRIPTION, _STATUS = 11, 12, 14
_PLACED, _UNPLACED = ("", "2"), ("0", "1", "3")
_NUMBER = r"[+-]?\d*\.?\d+(?:[eE][+-]?\d+)?"
_NUMBERS = re.compile(rf"[,;\t|] *{_NUMBER} *[,;\t|] *{_NUMBER}|( +{_NUMBER}){{3}}")


def parse_fcsv(text: str) -> PointList:
    # Slicer ends lines at LF only. A CR is left inside rows when it saves a Windows file again.
    lines = text.replace("\r", "" if "\n" in text else "\n").split("\n")
    header: dict[str, str] = {}
    points: list[Point] = []
    has_title = False
    for number, line in enumerate(lines, 1):
        # As in Slicer, a header line holds for the rows below it, so files can be joined.
        if comment := re.match(r'\s*"?#([^=]*)=?([^,;"]*)', line):
            key = comment[1].strip().lower()
            header[key] = comment[2].strip().upper()
            if key == "coordinatesystem" and header[key] not in _SYSTEMS:
                raise LandmarkError(f"CoordinateSystem must be LPS or RAS, not {header[key]!r}")
        elif line.strip(", \t"):
            row = [cell.strip() for cell in next(csv.reader([line], skipinitialspace=True))]
            if _is_title(row, is_on_top=not points):
                has_title = True
                if (axes := "".join(row[1:4]).upper()) in TO_LPS:
                    header.setdefault("coordinatesystem", axes)
            else:
                points.append(_point(number, row, _VERSION in header, _system(header)))
    if has_title and not points:
        raise LandmarkError("no line holds a point, as a name and x,y,z separated by commas")
    return PointList(labelled(points))


def _system(header: dict[str, str]) -> str:
    has_version = _VERSION in header
    system = _SYSTEMS[header.get("coordinatesystem", "LPS" if has_version else "RAS")]
    if system == "LPS" and not has_version:
        raise LandmarkError(
            "the file says LPS, but Slicer reads it as RAS for want of a version; if it is LPS, "
            "make its first line '# Markups fiducial file version = 5.0'"
        )
    return system


def _is_title(row: list[str], is_on_top: bool) -> bool:
    """Whether it names the columns or is a heading. Slicer makes a point at 0,0,0 of either."""
    if "".join(row[1:4]).lower() in ("xyz", "lps", "ras"):
        return True
    if _NUMBERS.search(",".join(row)):
        return False
    if not any(row[1:]):
        # Among Slicer 3's rows, a name with empty coordinates is a missing point.
        return is_on_top or not 4 <= len(row) <= _SLICER_3_FIELDS
    cells = row[1:4]
    is_text = all(cell[:1].isalpha() for cell in cells if cell) and not all(map(is_blank, cells))
    return is_on_top and (len(cells) < 3 or is_text)


def _point(line: int, row: list[str], has_version: bool, system: str) -> Point:
    is_old = not has_version and not any(row[_SLICER_3_FIELDS:])
    if len(row) < (4 if is_old else _LABEL + 1):
        hint = "; save it with commas and decimal points" * bool(re.search("[;\t]", "".join(row)))
        raise LandmarkError(f"line {line} has too few fields separated by commas{hint}")
    row = row + [""] * (_STATUS + 1 - len(row))
    flags = row[4:6] if is_old else row[_LABEL - 3 : _LABEL]
    if not all(is_blank(flag) or _code(flag) in ("0", "1", "true", "false") for flag in flags):
        raise LandmarkError(
            f"line {line} has its fields out of place, as decimal commas would cause"
        )
    # Without a version, Slicer takes the first field for the label.
    label = row[_LABEL] or ("" if has_version else row[0])
    if all(map(is_blank, row[1:4])) or _code(row[_STATUS]) in _UNPLACED:
        return described_point(label, None, row[_DESCRIPTION], row[0])
    if _code(row[_STATUS]) not in _PLACED:
        raise LandmarkError(
            f"line {line}: {row[_STATUS]!r} is not a position status (2 is placed); "
            "a comma in a label puts the fields out of place"
        )
    try:
        position = np.array(row[1:4], float) * TO_LPS[system]
    except ValueError:
        raise LandmarkError(f"line {line}: {', '.join(row[1:4])} is not three numbers") from None
    return described_point(label, position, row[_DESCRIPTION], row[0])


def _code(cell: str) -> str:
    """Scripts write a whole number as 1.0, or as 1.000e+00."""
    return f"{float(cell):g}" if re.fullmatch(_NUMBER, cell) else cell.lower()
