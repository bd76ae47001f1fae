"""A named point, as users get it."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["found", "doubtful", "absent"]


@dataclass(frozen=True)
class Landmark:
    """An absent landmark has neither position nor radius."""

    label: str
    status: Status
    position_lps_mm: tuple[float, float, float] | None = None
    radius90_mm: float | None = None
    """Nine times in ten, the true point lies within this distance."""
