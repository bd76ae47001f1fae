"""Weighted least-squares fits of linear maps to pairs of points."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from landmark_detector.core.geometry import affine, nearest_rotation, transform
from stratified_forest.arrays import Array

LinearKind = Literal["rigid", "similarity", "similarity9", "affine"]
_PARAMETERS: dict[int, dict[LinearKind, int]] = {
    2: {"rigid": 3, "similarity": 4, "similarity9": 5, "affine": 6},
    3: {"rigid": 6, "similarity": 7, "similarity9": 9, "affine": 12},
}
_FLAT = 0.01  # of the points' largest spread
_LEAST_SCALE = 0.05
_MOST_ROUNDS = 300


@dataclass(frozen=True, eq=False)
class Pairs:
    fixed: Array
    moving: Array
    variances: Array
    """(pairs,) Of each coordinate of a pair's difference."""
    axes: Array = field(default_factory=lambda: np.eye(3))
    """Orthonormal columns: the fixed directions along which `similarity9` scales."""
    dimensions: int = 3
    """With 2, the third coordinate is 0 on both sides, and every map leaves it alone."""

    def parameters(self, kind: LinearKind) -> int:
        return _PARAMETERS[self.dimensions][kind]

    def __len__(self) -> int:
        return len(self.fixed)

    def only(self, chosen: Array) -> "Pairs":
        fixed, moving, variances = (a[chosen] for a in (self.fixed, self.moving, self.variances))
        return replace(self, fixed=fixed, moving=moving, variances=variances)

    def misses(self, matrix: Array) -> Array:
        return np.linalg.norm(transform(matrix, self.fixed) - self.moving, axis=1)

    def obstacle(self, kind: LinearKind) -> str:
        """Why these pairs do not determine such a map, if so."""
        dimensions = self.dimensions - (kind in ("rigid", "similarity"))
        if len(self) <= dimensions:
            return (
                f"it needs {dimensions + 1} points that both scans have, and there are {len(self)}"
            )
        for points in (self.fixed, self.moving):
            spreads = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
            # Points that leave a plane by less than they are uncertain might as well lie in it.
            least = max(_FLAT * spreads[0], np.sqrt(self.variances.min() / 2))
            if not spreads[dimensions - 1] > least:
                if dimensions == 1:
                    return "the points lie in one place"
                return f"the points lie {'in one plane' if spreads[1] > least else 'on one line'}"
        return ""

    def fit(self, kind: LinearKind) -> Array:
        """(4, 4) From fixed to moving. Only "affine" may mirror."""
        weights = self.variances.min() / self.variances
        fixed_centre, moving_centre = (
            np.average(points, axis=0, weights=weights) for points in (self.fixed, self.moving)
        )
        n, linear = self.dimensions, np.eye(3)
        source = (self.fixed - fixed_centre)[:, :n] * np.sqrt(weights)[:, None]
        target = (self.moving - moving_centre)[:, :n] * np.sqrt(weights)[:, None]
        if kind == "affine":
            linear[:n, :n] = np.linalg.lstsq(source, target)[0].T
        elif kind == "similarity9":
            linear[:n, :n] = _scaled_along(self.axes[:n, :n], source, target)
        else:
            linear[:n, :n] = rotation = nearest_rotation(target.T @ source)
            if kind == "similarity":
                linear[:n, :n] *= np.sum(target * (source @ rotation.T)) / np.sum(source**2)
        return affine(linear, moving_centre - linear @ fixed_centre)


def _scaled_along(axes: Array, source: Array, target: Array) -> Array:
    """The best rotation and the best scales, in turn, starting from an affine fit's."""
    cross, squares = target.T @ source @ axes, np.sum((source @ axes) ** 2, axis=0)
    scales = np.linalg.norm(np.linalg.lstsq(source, target)[0].T @ axes, axis=0)
    least = _LEAST_SCALE * np.sqrt(np.sum(target**2) / squares.sum())
    for _ in range(_MOST_ROUNDS):
        rotation = nearest_rotation(cross * scales @ axes.T)
        before, scales = scales, np.maximum(np.sum(rotation @ axes * cross, 0) / squares, least)
        if np.abs(scales - before).max() < 1e-9 * scales.max():
            break
    return rotation @ axes * scales @ axes.T
