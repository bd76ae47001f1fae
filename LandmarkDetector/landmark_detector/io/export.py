"""Writing one case's points in the format that a file's name asks for."""

import csv
from collections.abc import Collection, Sequence
from pathlib import Path

from landmark_detector.core.curves import Curve
from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.landmark import Landmark
from landmark_detector.io.atomic import staged_files
from landmark_detector.io.markups import point_texts, write_markups
from landmark_detector.io.tables import LANDMARK_COLUMNS, landmark_rows, write_table

_FCSV_HEADER = (
    "# Markups fiducial file version = 5.0\n"
    "# CoordinateSystem = LPS\n"
    "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
)
_FCSV_PLACED, _FCSV_MISSING = 2, 3


def export_points(
    path: Path,
    case: str,
    frames: Sequence[Sequence[Landmark]],
    shown: int = 0,
    curves: Sequence[Curve] = (),
    semilandmarks: Collection[str] = (),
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
            write = _write_fcsv if suffix == ".fcsv" else write_markups
            write(stage / path.name, frames[shown], curves, semilandmarks)


def _write_fcsv(
    path: Path,
    landmarks: Sequence[Landmark],
    curves: Sequence[Curve],
    semilandmarks: Collection[str],
) -> None:
    texts = point_texts(landmarks, curves, semilandmarks)
    with path.open("w", newline="", encoding="utf-8") as file:
        file.write(_FCSV_HEADER)
        writer = csv.writer(file, lineterminator="\n")
        for point, (point_id, description) in zip(landmarks, texts, strict=True):
            status = _FCSV_PLACED if point.position_lps_mm else _FCSV_MISSING
            unturned_and_shown = (0, 0, 0, 1, 1, 1, 0)
            position = point.position_lps_mm or (0, 0, 0)
            writer.writerow(
                (
                    point_id,
                    *position,
                    *unturned_and_shown,
                    point.label,
                    description,
                    "",
                    status,
                    0,
                )
            )
