"""Smoothing the tracks of landmarks over a cycle."""

import numpy as np

from landmark_detector.core.scan import Frames
from stratified_forest.arrays import Array

# Contraction, filling and the atrial kick need the first three harmonics of a beat.
_HALVED_HARMONIC = 3.5
_MOST_FRAMES_PER_BEAT = 50
_ROUNDS = 4
_OUTLIER_RADII = 0.5


def turns_of(cine: Frames) -> tuple[float, ...]:
    """Each frame's place in a cycle, from 0 to 1. Frames that do not close one span half of it."""
    times = np.array(cine.times_ms or range(len(cine.scans)), float)
    looks = np.array([scan.voxels[:, ::4, ::4].ravel() for scan in cine.scans])
    changes = np.abs(looks - np.roll(looks, 1, axis=0)).mean(axis=1)
    is_closed = changes[0] <= 1.5 * changes[1:].max()
    period = np.ptp(times) + np.median(np.diff(times))
    return tuple((times - times[0]) / (period if is_closed else 2 * period))


def smooth_in_time(points: Array, radii_mm: Array, turns: Array) -> Array:
    """[frame, landmark, 3] A robust Fourier fit that keeps the low harmonics whole.

    A point with an infinite radius has no say, and is left where it is.
    """
    count = len(turns)
    halved = _HALVED_HARMONIC * max(count / _MOST_FRAMES_PER_BEAT, 1) / np.ptp(turns).round(1)
    harmonics = np.arange(1, round(3 * halved))
    angles = 2 * np.pi * turns[:, None] * harmonics
    basis = np.hstack([np.ones((count, 1)), np.cos(angles), np.sin(angles)])
    penalty = np.diag([0, *np.tile((harmonics / halved) ** 6, 2)]) * count / 2
    smooth = points.copy()
    for track, radii, out in zip(
        points.swapaxes(0, 1), radii_mm.T, smooth.swapaxes(0, 1), strict=True
    ):
        seen = np.isfinite(radii)
        if seen.sum() < count / 2:
            continue
        trust = weights = (np.median(radii[seen]) / radii) ** 2
        for _ in range(_ROUNDS):
            weighted = basis.T * weights
            fit = basis @ np.linalg.solve(weighted @ basis + penalty, weighted @ track)
            misses = np.linalg.norm(fit - track, axis=1) / (_OUTLIER_RADII * radii)
            weights = trust / (1 + misses**2) ** 2
        out[seen] = fit[seen]
    return smooth
