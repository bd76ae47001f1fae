"""Solving again once a person has pinned some points."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import Grid, unit_axes
from landmark_detector.core.labels import known_labels
from landmark_detector.core.landmark import Landmark, Points, as_landmarks, pin_at
from landmark_detector.core.scan import Scan
from landmark_detector.io.markups import read_landmarks
from stratified_forest.arrays import Array

_PIN_NOISE = 0.03  # of a typical error's variance
_PLAUSIBLE_RADII = 3.0


def read_pins(
    path: str | PathLike[str], case: str = "", grid: Scan | Grid | None = None
) -> list[Landmark]:
    """A file's placed points. Of a file that `detect` wrote, only those that were then changed."""
    return [point for point in read_landmarks(path, case, grid) if point.pinned]


def pins_by_label(pins: Points, labels: Sequence[str]) -> dict[str, Landmark]:
    """Checked, and spelt as these labels are."""
    pins = as_landmarks(pins)
    paired = known_labels(labels, {"the pins": [pin.label for pin in pins]})["the pins"]
    by_label = {}
    for pin, label in zip(pins, paired, strict=True):
        if label not in labels:
            raise LandmarkError(
                f"the model has no landmark {pin.label!r}; it has {', '.join(labels)}"
            )
        checked = pin_at(label, pin.position_lps_mm)
        is_accepted = pin.status == "accepted" and checked.position_lps_mm is not None
        by_label[label] = replace(checked, status="accepted") if is_accepted else checked
    return by_label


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
