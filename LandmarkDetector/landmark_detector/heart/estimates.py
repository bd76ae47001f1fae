"""Volumes with their margins, and what follows from those of two phases."""

from dataclasses import dataclass
from math import sqrt


@dataclass(frozen=True)
class Estimate:
    value: float
    margin90: float | None = None
    """Nine times in ten, the true value lies this near."""

    def times(self, factor: float) -> "Estimate":
        return Estimate(
            self.value * factor, None if self.margin90 is None else self.margin90 * factor
        )


@dataclass(frozen=True)
class Ventricle:
    """A number that cannot be known is None."""

    edv_ml: Estimate | None = None
    esv_ml: Estimate | None = None
    sv_ml: Estimate | None = None
    ef_percent: Estimate | None = None

    @classmethod
    def of(cls, edv: Estimate | None, esv: Estimate | None, correlation: float) -> "Ventricle":
        """`correlation` is that of the two volumes' errors. Margins propagate to first order."""
        if edv is None or esv is None or esv.value >= edv.value:
            return cls(edv, esv)
        left = esv.value / edv.value
        stroke = Estimate(edv.value - esv.value, _margin_of_difference(edv, esv, correlation))
        ejected = Estimate(stroke.value, _margin_of_difference(edv.times(left), esv, correlation))
        return cls(edv, esv, stroke, ejected.times(100 / edv.value))


def _margin_of_difference(first: Estimate, second: Estimate, correlation: float) -> float | None:
    if first.margin90 is None or second.margin90 is None:
        return None
    a, b = first.margin90, second.margin90
    return sqrt(max(a**2 + b**2 - 2 * correlation * a * b, 0))
