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
NUMBERS = {2: "two numbers", 3: "three numbers"}


def fields_of(line: str) -> list[str]:
    """Commas separate the fields only where nothing else does."""
    fields = re.split(r",?[\s;]+", line.strip())
    return line.strip().split(",") if len(fields) == 1 else fields


def position_of(fields: Sequence[str], axes: int = 3) -> Array | None:
    """None for a point that is marked as missing. With two axes, the third coordinate is 0."""
    if len(fields) in (2, 3) and len(fields) != axes:
        raise LandmarkError(f"the point has {len(fields)} coordinates, and {axes} are needed")
    if len(fields) == axes and all(is_blank(field) or field == "?" for field in fields):
        return None
    try:
        numbers = np.reshape([float(field.replace(",", ".")) for field in fields], axes)
    except ValueError:
        raise LandmarkError(f"{' '.join(fields)[:60]!r} is not {NUMBERS[axes]}") from None
    # On an image, 999 and 999 is a pixel like any other.
    codes = {MISSING, -MISSING, -999} if axes == 2 else _MISSING_CODES
    return (
        None if len(set(numbers)) == 1 and numbers[0] in codes else np.pad(numbers, (0, 3 - axes))
    )


def count_of(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text.strip()):
        raise LandmarkError(f"{text[:60]!r} is not a count")
    return int(text)


def counted_from_one(labels: Sequence[str]) -> list[str]:
    """Numbers that start at 0 would each pair with the landmark before their own."""
    numbers = {label: int(label) for label in labels if re.fullmatch(r"[0-9]{1,9}", label)}
    shift = 0 in numbers.values()
    return [str(numbers[label] + shift) if label in numbers else label for label in labels]
