"""A named point, as users get it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from stratified_forest.arrays import Array

Status = Literal["found", "doubtful", "absent", "corrected", "accepted"]
Position = tuple[float, float, float]


@dataclass(frozen=True)
class Landmark:
    """An absent landmark has neither position nor radius. Nor has a person's point a radius."""

    label: str
    status: Status
    position_lps_mm: Position | None = None
    radius90_mm: float | None = None
    """Nine times in ten, the true point lies within this distance."""
    pinned: bool = False
    """Whether a person moved it, accepted it or marked it absent."""


def positions_of(landmarks: Sequence[Landmark]) -> Array:
    """(landmarks, 3) NaN where absent."""
    return np.reshape([point.position_lps_mm or (np.nan,) * 3 for point in landmarks], (-1, 3))
