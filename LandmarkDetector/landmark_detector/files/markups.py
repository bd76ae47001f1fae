"""Slicer's markups files (.mrk.json)."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from landmark_detector.errors import LandmarkError
from landmark_detector.landmark import Landmark
from stratified_forest.arrays import Array

MARKUPS_SUFFIXES = (".mrk.json",)
_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/"
    "Schema/markups-schema-v1.0.3.json#"
)
_TO_LPS = {"LPS": (1, 1, 1), "RAS": (-1, -1, 1)}
_TO_MM = {"mm": 1.0, "um": 1e-3}


def read_markups(path: Path) -> dict[str, Array]:
    """The placed points by label, in LPS millimetres."""
    try:
        return _placed_points(json.loads(path.read_bytes()))
    except OSError as error:
        raise LandmarkError(f"{path}: {error.strerror}") from error
    except LandmarkError as error:
        raise LandmarkError(f"{path}: {error}") from None
    except json.JSONDecodeError as error:
        raise LandmarkError(f"{path}: not valid JSON (line {error.lineno}: {error.msg})") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise LandmarkError(f"{path}: not a Slicer markups file in UTF-8") from error


def _placed_points(document: Any) -> dict[str, Array]:
    points: dict[str, Array] = {}
    for markup in document["markups"]:
        if markup.get("type", "Fiducial") != "Fiducial":
            continue
        system, units = markup.get("coordinateSystem", "LPS"), markup.get("coordinateUnits", "mm")
        unit = units[0] if isinstance(units, list) else units
        if system not in _TO_LPS or unit not in _TO_MM:
            raise LandmarkError(f"coordinates must be LPS or RAS, in mm or um, not {system} {unit}")
        for point in markup.get("controlPoints", []):
            if point.get("positionStatus", "defined") != "defined" or "position" not in point:
                continue
            label = point.get("label", "").strip()
            if not label:
                raise LandmarkError("a point has no label")
            if label in points:
                raise LandmarkError(f"two points have the label {label!r}")
            position = np.array(point["position"], float)
            if position.shape != (3,) or not np.isfinite(position).all():
                raise LandmarkError(f"the position of {label!r} is not three finite numbers")
            points[label] = position * _TO_LPS[system] * _TO_MM[unit]
    return points


def write_markups(path: Path, landmarks: tuple[Landmark, ...]) -> None:
    markup = {
        "type": "Fiducial",
        "coordinateSystem": "LPS",
        "coordinateUnits": "mm",
        "controlPoints": [_control_point(n, point) for n, point in enumerate(landmarks, 1)],
    }
    text = json.dumps({"@schema": _SCHEMA, "markups": [markup]}, indent=2, ensure_ascii=False)
    path.write_text(text + "\n", encoding="utf-8")


def _control_point(number: int, landmark: Landmark) -> dict[str, object]:
    point: dict[str, object] = {"id": str(number), "label": landmark.label}
    if landmark.position_lps_mm is None:
        return point | {"description": landmark.status, "positionStatus": "missing"}
    return point | {
        "description": f"{landmark.status}, radius90 {landmark.radius90_mm:.3g} mm",
        "position": [round(value, 4) for value in landmark.position_lps_mm],
        "positionStatus": "defined",
    }
