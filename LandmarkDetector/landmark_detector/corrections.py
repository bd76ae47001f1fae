"""Solving again once a person has pinned some points."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from landmark_detector.errors import LandmarkError
from landmark_detector.files.descriptions import as_landmark
from landmark_detector.files.markups import in_frame_of, read_point_list
from landmark_detector.geometry import Grid, unit_axes
from landmark_detector.labels import known_labels
from landmark_detector.landmark import Landmark
from stratified_forest.arrays import Array

Pins = Mapping[str, Sequence[float] | Array | None] | Iterable[Landmark]
"""Positions in LPS by label, with None for "absent"; or landmarks, each with its status."""

_PIN_NOISE = 0.03  # of a typical error's variance
_PLAUSIBLE_RADII = 3.0


def read_pins(
    path: str | PathLike[str], case: str = "", grid: Grid | None = None
) -> list[Landmark]:
    """A file's placed points. Of a file that `detect` wrote, only those that were then changed."""
    points = read_point_list(Path(path), case)
    if not points.is_lps:
        points = in_frame_of(points, grid) if grid else points
    return [pin for pin in map(as_landmark, points.points) if pin.pinned]


def number_pins(pins: Pins, labels: Sequence[str]) -> dict[int, Landmark]:
    """The pins by the number of their landmark."""
    if isinstance(pins, Mapping):
        pins = [_pin(label, position) for label, position in pins.items()]
    pins = list(pins)
    paired = known_labels(labels, {"the pins": [pin.label for pin in pins]})["the pins"]
    numbered = {}
    for pin, label in zip(pins, paired, strict=True):
        if label not in labels:
            raise LandmarkError(
                f"the model has no landmark {pin.label!r}; it has {', '.join(labels)}"
            )
        checked = _pin(label, pin.position_lps_mm)
        is_accepted = pin.status == "accepted" and checked.position_lps_mm is not None
        numbered[labels.index(label)] = (
            replace(checked, status="accepted") if is_accepted else checked
        )
    return numbered


def _pin(label: str, position: Sequence[float] | Array | None) -> Landmark:
    if position is None:
        return Landmark(label, "absent", pinned=True)
    if np.shape(position) != (3,) or not np.all(np.abs(position) < 1e9):
        raise LandmarkError(f"the pin of {label!r} is not three finite numbers")
    x, y, z = map(float, position)
    return Landmark(label, "corrected", (x, y, z), pinned=True)


def follow_pins(
    points: Array, pins: Array, radii_mm: Array, pose: Array, correlation: Array
) -> Array:
    """Move the free points by their expected errors, given the errors that the pins reveal.

    Errors are Gaussian in units of each point's radius, so a well-supported point hardly moves.
    `pins` is NaN where a point is free.
    """
    pinned = ~np.isnan(pins[:, 0])
    if not pinned.any():
        return points
    axes = unit_axes(pose)
    revealed = ((pins - points) @ axes / radii_mm[:, None])[pinned]
    # An error far beyond its radius is that point's own, and says little of the others.
    lengths = np.linalg.norm(revealed, axis=1, keepdims=True)
    revealed *= (_PLAUSIBLE_RADII / np.maximum(lengths, _PLAUSIBLE_RADII)) ** 2
    rows = np.repeat(pinned, 3)
    among_pins = correlation[np.ix_(rows, rows)] + _PIN_NOISE * np.eye(rows.sum())
    expected = correlation[:, rows] @ np.linalg.lstsq(among_pins, revealed.ravel())[0]
    moved = points + (expected.reshape(-1, 3) * radii_mm[:, None]) @ axes.T
    return np.where(pinned[:, None], pins, moved)
