"""Registration by pairs of landmarks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Literal, TypeAlias, get_args

import numpy as np
import scipy

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import nearest_rotation, spread_of, transform, untransform
from landmark_detector.core.labels import pair_labels
from landmark_detector.core.landmark import (
    SIGMAS_PER_RADIUS,
    Landmark,
    Points,
    Status,
    as_landmarks,
    doubts_of,
    positions_of,
    status_of,
)
from landmark_detector.registration.linear import LinearKind, Pairs
from landmark_detector.registration.outliers import find_outliers
from stratified_forest.arrays import Array

Kind = Literal["rigid", "similarity", "similarity9", "affine", "thin-plate"]
KINDS: tuple[Kind, ...] = get_args(Kind)
PointMap: TypeAlias = Callable[[Array], Array]
MAX_POINTS = 1000
_PERSONS_SIGMA = 0.002  # of the points' spread, where none was detected
_UNKNOWN_RADIUS = 1.0  # of the points' spread, for a detected point that has no radius
_BENDING = 0.01  # variance per millimetre of distance, in units of the points' spread
_MIRRORED = (
    "One set of points looks like the other's mirror image. "
    "Check left and right, and the order of the slices."
)


@dataclass(frozen=True)
class Residual:
    label: str
    role: Literal["used", "outlier", "unpaired"]
    distance_mm: float | None
    """From the moving point to where the transform puts the fixed one."""


@dataclass(frozen=True, eq=False)
class Registration:
    """Maps points of the fixed scan to the moving one, in LPS, as ITK's transforms do."""

    kind: Kind
    residuals: tuple[Residual, ...]
    matrix: Array
    """(4, 4) For a thin plate, the best affine map."""
    knots: tuple[Array, Array]
    """The fixed points that were used, and where they are mapped to."""
    used: tuple[tuple[Landmark, ...], ...]
    """The fixed and the moving points that were used, under the labels by which they pair."""
    status: Status
    """That of the least sure paired point."""
    messages: tuple[str, ...] = ()

    @property
    def rms_mm(self) -> float:
        used = [own.distance_mm or 0 for own in self.residuals if own.role == "used"]
        return float(np.sqrt(np.mean(np.square(used))))

    @property
    def outliers(self) -> list[str]:
        return [own.label for own in self.residuals if own.role == "outlier"]

    def map_points(self, fixed_lps_mm: Array) -> Array:
        return self._map(np.asarray(fixed_lps_mm, float))

    def map_back(self, moving_lps_mm: Array) -> Array:
        """A thin plate has no exact inverse, so it is fitted the other way through its knots."""
        if self.kind == "thin-plate":
            return _thin_plate(*self.knots[::-1])(np.asarray(moving_lps_mm, float))
        return untransform(self.matrix, moving_lps_mm)

    @cached_property
    def _map(self) -> PointMap:
        if self.kind == "thin-plate":
            return _thin_plate(*self.knots)
        return partial(transform, self.matrix)


def register_points(
    fixed: Points, moving: Points, kind: Kind = "rigid", *, axes: Array | None = None
) -> Registration:
    """`similarity9` scales along the columns of `axes`, by default those of LPS."""
    if kind not in KINDS:
        raise LandmarkError(f"the transforms are {', '.join(KINDS)}, not {kind!r}")
    linear_kind: LinearKind = "affine" if kind == "thin-plate" else kind
    sides = _by_label(fixed, moving)
    labels = [label for label in sides[0] if all(_is_placed(s.get(label)) for s in sides)]
    ours, theirs = ([side[label] for label in labels] for side in sides)
    pairs = pair_up(ours, theirs, np.eye(3) if axes is None else axes)
    if obstacle := pairs.obstacle(linear_kind):
        raise LandmarkError(f"no {kind} transform can be fitted: {obstacle}")
    is_mirrored = _is_mirrored(pairs)
    outliers = find_outliers(pairs, linear_kind)
    used = pairs.only(~outliers)
    matrix = used.fit(linear_kind)
    mapped = transform(matrix, pairs.fixed)
    if kind == "thin-plate":
        doubted = ["doubtful" in (a.status, b.status) for a, b in zip(ours, theirs, strict=True)]
        slack = used.variances * np.array(doubted)[~outliers] / (_BENDING * _spread(used.moving))
        mapped = _thin_plate(used.fixed, used.moving, slack)(pairs.fixed)
    distances = np.linalg.norm(mapped - pairs.moving, axis=1).tolist()
    residuals = {label: Residual(label, "unpaired", None) for label in sides[0] | sides[1]}
    messages = [*doubts_of(ours, "fixed points"), *doubts_of(theirs, "moving points")]
    messages += [_MIRRORED] * is_mirrored
    for label, is_outlier, distance in zip(labels, outliers, distances, strict=True):
        residuals[label] = Residual(label, "outlier" if is_outlier else "used", distance)
        if is_outlier:
            messages.append(f"{label} is an outlier, {distance:.3g} mm off, and was left out.")
    knots = used.fixed, mapped[~outliers]
    kept = tuple(
        tuple(replace(side[label], label=label) for label in compress(labels, ~outliers))
        for side in sides
    )
    return Registration(
        kind,
        tuple(residuals.values()),
        matrix,
        knots,
        kept,
        status_of(ours + theirs),
        tuple(messages),
    )


def pair_up(fixed: Sequence[Landmark], moving: Sequence[Landmark], axes: Array) -> Pairs:
    """Placed points, in step. A person's counts as twice as exact as the surest detected one."""
    radii = np.array([[p.radius90_mm or np.nan for p in side] for side in (fixed, moving)])
    sigmas, positions = radii / SIGMAS_PER_RADIUS, positions_of(moving)
    persons = (
        np.nanmin(sigmas) / 2 if np.isfinite(sigmas).any() else _PERSONS_SIGMA * _spread(positions)
    )
    unknown = np.nanmax([*sigmas.flat, _UNKNOWN_RADIUS * _spread(positions) / SIGMAS_PER_RADIUS])
    is_detected = [[p.status in ("found", "doubtful") for p in side] for side in (fixed, moving)]
    sigmas = np.where(np.isnan(sigmas), np.where(is_detected, unknown, persons), sigmas)
    variances = np.sum(sigmas**2, axis=0)
    handed = axes * np.sign(np.linalg.det(axes))
    return Pairs(positions_of(fixed), positions, variances, nearest_rotation(handed))


def _by_label(fixed: Points, moving: Points) -> list[dict[str, Landmark]]:
    sides = {"the fixed points": as_landmarks(fixed), "the moving points": as_landmarks(moving)}
    if max(map(len, sides.values())) > MAX_POINTS:
        raise LandmarkError(f"registration takes at most {MAX_POINTS:,} points")
    paired = pair_labels({name: [point.label for point in own] for name, own in sides.items()})
    return [dict(zip(paired[name], own, strict=True)) for name, own in sides.items()]


def _is_placed(point: Landmark | None) -> bool:
    return point is not None and point.position_lps_mm is not None


def _spread(points: Array) -> float:
    return max(spread_of(points), 1e-6) if len(points) else 1.0


def _is_mirrored(pairs: Pairs) -> bool:
    if pairs.obstacle("affine") or np.linalg.det(pairs.fit("affine")) > 0:
        return False
    mirrored = replace(pairs, fixed=-pairs.fixed)
    as_is, flipped = (own.misses(own.fit("similarity")).mean() for own in (pairs, mirrored))
    return bool(flipped < as_is / 2)


def _thin_plate(source: Array, target: Array, slack: Array | float = 0.0) -> PointMap:
    """In 3D its kernel is the distance. A knot with slack need not be met."""
    gaps = np.linalg.norm(source[:, None] - source, axis=2) + np.diag(np.full(len(source), np.inf))
    if gaps.min() < 1e-4 * _spread(source):
        raise LandmarkError("no thin-plate transform can be fitted: two fixed points coincide")
    spline = scipy.interpolate.RBFInterpolator(
        source, target, smoothing=slack, kernel="linear", degree=1
    )
    return lambda points: spline(points.reshape(-1, 3)).reshape(points.shape)
