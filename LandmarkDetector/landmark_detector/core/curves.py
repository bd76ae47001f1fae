"""Curves through semi-landmarks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from stratified_forest.arrays import Array


@dataclass(frozen=True)
class Curve:
    name: str
    labels: tuple[str, ...]
    """Of its points, in their order along it."""
    is_closed: bool = False

    def renamed(self, names: Mapping[str, str]) -> "Curve":
        return replace(self, labels=tuple(names.get(label, label) for label in self.labels))


def evenly_spaced(points: Array, count: int, *, is_closed: bool) -> Array:
    """(count, 3) At equal steps of arc length along the polyline, from its first point."""
    path = np.vstack([points, points[:1]]) if is_closed else points
    lengths = np.r_[0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum()]
    wanted = np.linspace(0, lengths[-1], count, endpoint=not is_closed)
    return np.column_stack([np.interp(wanted, lengths, axis) for axis in path.T])
