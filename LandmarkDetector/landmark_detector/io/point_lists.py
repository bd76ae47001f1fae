"""What all files of points have in common."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from landmark_detector.core.curves import Curve
from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.labels import folded, number_of
from stratified_forest.arrays import Array

TO_LPS = {"LPS": np.array([1, 1, 1]), "RAS": np.array([-1, -1, 1])}
TO_MM = {"mm": 1.0, "um": 1e-3, "µm": 1e-3, "μm": 1e-3, "cm": 10.0, "m": 1e3}
MAX_BYTES = 200_000_000
_BLANK = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")


@dataclass(frozen=True, eq=False)
class Point:
    label: str
    position: Array | None
    """In millimetres; None if the point is not placed."""
    description: str = ""
    may_pin: bool = True
    """False for what a person has drawn beside the detector's points, such as a line."""
    is_semi: bool = False
    """Whether its file calls it a semi-landmark. Those of curves need not say so."""


@dataclass(frozen=True)
class ImageAxes:
    """What is known of points that have two coordinates."""

    unit: Literal["lps", "mm", "px", ""] = ""
    """L and P; or along the image's columns and rows, in a unit that the file may not name."""
    runs_up: bool = False
    """Whether the second is counted from the last row, as in tpsDig."""
    scale: float | None = None
    """The size of a pixel by the file, in a unit that it does not name."""


@dataclass(frozen=True, eq=False)
class PointList:
    points: tuple[Point, ...]
    is_lps: bool = True
    """False if its file does not say whether it is LPS or RAS, as a table of x, y and z."""
    curves: tuple[Curve, ...] = ()
    """A curve may name points that the list lacks; they count as not placed."""
    is_of_mesh_file: bool = False
    """Whether its format has the coordinates of the mesh's file, whichever frame that is in."""
    aliases: tuple[str, ...] = ()
    """What else its file calls the case."""
    on_image: ImageAxes | None = None
    """If its file has two coordinates. The third is 0, and they are not yet in LPS."""

    def __post_init__(self) -> None:
        for point in self.points:
            if point.position is None:
                continue
            if re.search(r"[\x00-\x1f]", point.label):
                raise LandmarkError(f"the label {point.label!r} holds a control character")
            if point.position.shape != (3,) or not np.all(np.abs(point.position) < 1e9):
                raise LandmarkError(f"the position of {point.label!r} is not three finite numbers")

    @property
    def placed(self) -> Iterable[tuple[str, Array]]:
        return (
            (point.label, point.position) for point in self.points if point.position is not None
        )

    @cached_property
    def semilandmarks(self) -> frozenset[str]:
        marked = frozenset(point.label for point in self.points if point.is_semi)
        return marked.union(*(curve.labels for curve in self.curves))


def is_unnamed(curve: Curve) -> bool:
    """Whether its name only tells its place in its file."""
    return bool(re.fullmatch(r"(Closed)?Curve_\d+", curve.name))


def is_blank(cell: str) -> bool:
    """Whether it is one of the ways in which scripts and spreadsheets write "no value"."""
    return folded(cell) in _BLANK


def labelled(points: Sequence[Point]) -> tuple[Point, ...]:
    """A point without a label takes its place in the list, and so pairs as Slicer's F-2 would."""
    labels = [point.label for point in points]
    if labels.count("NA") > 1:  # R's empty text. A single one may be the nasion.
        labels = ["" if label == "NA" else label for label in labels]
    # Where the others' numbers are not their places, a place would pair with the wrong point.
    in_order = all(number_of(own) in ("", str(n)) for n, own in enumerate(labels, 1))
    return tuple(
        point if label else replace(point, label=str(n) if in_order else f"unlabelled {n}")
        for n, (point, label) in enumerate(zip(points, labels, strict=True), 1)
    )


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise LandmarkError(f"the file is larger than {MAX_BYTES:,} bytes")
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise LandmarkError("the text is not UTF-8; save it again as UTF-8") from None
    if not text.strip():
        raise LandmarkError("the file is empty")
    return text
