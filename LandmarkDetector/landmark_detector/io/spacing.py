"""The voxel size that a user gives for files that carry none."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from landmark_detector.core.errors import LandmarkError

Spacing: TypeAlias = tuple[float, float, float]
"""In mm: between columns, between rows, and between slices."""
GivenSpacing: TypeAlias = float | str | Sequence[float] | None
_LEAST_MM, _MOST_MM = 1e-6, 1e3


def as_spacing(given: object) -> Spacing | None:
    """From one number or three, which may be text such as "0.02,0.02,0.05"."""
    if given is None:
        return None
    parts = given.split(",") if isinstance(given, str) else given
    try:
        x, y, z = np.broadcast_to(np.array(parts, float), 3).tolist()
    except (TypeError, ValueError):
        x = y = z = np.nan
    if isinstance(given, bool) or not all(_LEAST_MM <= mm <= _MOST_MM for mm in (x, y, z)):
        raise LandmarkError(
            "a spacing is one positive number of millimetres or three, as in 0.02 or "
            f"0.02,0.02,0.05, not {given!r}"
        )
    return x, y, z
