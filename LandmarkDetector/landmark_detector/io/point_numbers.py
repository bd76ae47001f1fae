"""Coordinates and labels as morphometric programs write them."""

import re
from collections.abc import Sequence

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.io.point_lists import is_blank
from stratified_forest.arrays import Array

MISSING = 9999
"""What Landmark Editor and MorphoJ have for each coordinate of a missing point."""
_MISSING_CODES = (MISSING, -MISSING, 999, -999)


def fields_of(line: str) -> list[str]:
    """Commas separate the fields only where nothing else does."""
    fields = re.split(r",?[\s;]+", line.strip())
    return line.strip().split(",") if len(fields) == 1 else fields


def position_of(fields: Sequence[str]) -> Array | None:
    """None for a point that is marked as missing."""
    if len(fields) == 2:
        raise LandmarkError("the point has 2 coordinates, and 3 are needed")
    if len(fields) == 3 and all(is_blank(field) or field == "?" for field in fields):
        return None
    try:
        x, y, z = (float(field.replace(",", ".")) for field in fields)
    except ValueError:
        raise LandmarkError(f"{' '.join(fields)[:60]!r} is not three numbers") from None
    return None if x == y == z and x in _MISSING_CODES else np.array([x, y, z])


def count_of(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text.strip()):
        raise LandmarkError(f"{text[:60]!r} is not a count")
    return int(text)


def counted_from_one(labels: Sequence[str]) -> list[str]:
    """Numbers that start at 0 would each pair with the landmark before their own."""
    numbers = {label: int(label) for label in labels if re.fullmatch(r"[0-9]{1,9}", label)}
    shift = 0 in numbers.values()
    return [str(numbers[label] + shift) if label in numbers else label for label in labels]
