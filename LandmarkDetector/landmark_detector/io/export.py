"""Writing one case's points in the format that a file's name asks for."""

import csv
from collections.abc import Sequence
from pathlib import Path

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.landmark import Landmark
from landmark_detector.io.atomic import staged_files
from landmark_detector.io.descriptions import describe
from landmark_detector.io.markups import write_markups
from landmark_detector.io.tables import LANDMARK_COLUMNS, landmark_rows, write_table

_FCSV_HEADER = (
    "# Markups fiducial file version = 5.0\n"
    "# CoordinateSystem = LPS\n"
    "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
)
_FCSV_PLACED, _FCSV_MISSING = 2, 3


def export_points(
    path: Path, case: str, frames: Sequence[Sequence[Landmark]], shown: int = 0
) -> None:
    """A table gets every frame, and a markups file the one that is shown."""
    suffix = path.suffix.lower()
    if suffix not in (".json", ".fcsv", ".csv"):
        raise LandmarkError(f"{path.name}: the name must end in .mrk.json, .fcsv or .csv")
    with staged_files(path.parent) as stage:
        if suffix == ".csv":
            rows = (
                row for n, points in enumerate(frames) for row in landmark_rows(case, points, n)
            )
            write_table(stage / path.name, LANDMARK_COLUMNS, rows)
        else:
            (_write_fcsv if suffix == ".fcsv" else write_markups)(stage / path.name, frames[shown])


def _write_fcsv(path: Path, landmarks: Sequence[Landmark]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        file.write(_FCSV_HEADER)
        writer = csv.writer(file, lineterminator="\n")
        for number, point in enumerate(landmarks, 1):
            status = _FCSV_PLACED if point.position_lps_mm else _FCSV_MISSING
            unturned_and_shown = (0, 0, 0, 1, 1, 1, 0)
            position = point.position_lps_mm or (0, 0, 0)
            writer.writerow(
                (
                    number,
                    *position,
                    *unturned_and_shown,
                    point.label,
                    describe(point),
                    "",
                    status,
                    0,
                )
            )
