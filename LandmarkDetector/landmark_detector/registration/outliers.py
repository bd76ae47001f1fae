"""Finding the pairs that the others contradict."""

import math

import numpy as np
import scipy

from landmark_detector.core.geometry import spread_of
from landmark_detector.registration.linear import LinearKind, Pairs
from stratified_forest.arrays import Array

_FALSE_ALARMS = 0.02
_SUSPECTS = 8
_LEAST_MISS = 0.08  # of the points' RMS distance from their centre


def find_outliers(pairs: Pairs, kind: LinearKind) -> Array:
    """(pairs,) At most a third are outliers, and the rest still determine the fit."""
    # With few points, a flexible map bends to take in an outlier, or cannot tell which one it is.
    judges: list[LinearKind] = [kind] if kind in ("rigid", "similarity") else ["similarity", kind]
    spread = spread_of(pairs.moving)
    for judge in judges:
        outliers = _contradicted(pairs, judge)
        if outliers.any() and not pairs.only(~outliers).obstacle(kind):
            outliers &= pairs.misses(pairs.only(~outliers).fit(kind)) > _LEAST_MISS * spread
            if outliers.any():
                return outliers
    return np.zeros(len(pairs), bool)


def _contradicted(pairs: Pairs, kind: LinearKind) -> Array:
    """Outliers mask each other, so drop the worst pair again and again, with an F-test."""
    kept, outliers = np.ones(len(pairs), bool), np.zeros(len(pairs), bool)
    costs, axes = _costs(pairs, kind), pairs.dimensions
    for dropped in range(1, len(pairs) // 3 + 1):
        freedom = axes * (len(pairs) - dropped) - pairs.parameters(kind)
        suspects = np.flatnonzero(kept)[np.argsort(-costs)[:_SUSPECTS]]
        options = [kept & (np.arange(len(pairs)) != suspect) for suspect in suspects]
        trials = [
            (_costs(pairs.only(rest), kind), rest)
            for rest in options
            if not pairs.only(rest).obstacle(kind)
        ]
        if freedom < 2 or not trials:
            break
        before, (costs, kept) = costs.sum(), min(trials, key=lambda trial: trial[0].sum())
        ratio = max(before - costs.sum(), 0) / axes / max(costs.sum() / freedom, 1)
        if (
            scipy.special.fdtrc(axes, freedom, ratio) * math.comb(len(pairs), dropped)
            < _FALSE_ALARMS
        ):
            outliers = ~kept
    return outliers


def _costs(pairs: Pairs, kind: LinearKind) -> Array:
    return pairs.misses(pairs.fit(kind)) ** 2 / pairs.variances
