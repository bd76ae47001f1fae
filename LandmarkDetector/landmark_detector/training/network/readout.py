"""Fitting how a network's heat maps join the earlier stages' points, on subjects it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from landmark_detector.detection.heat_maps import tissue_ends
from landmark_detector.detection.stages.network import Network, Readout
from landmark_detector.training.cascade import AugmentedScan, Cascade
from stratified_forest.arrays import Array

_REACH_MISSES = 5  # median ones; the prior only has to keep look-alikes out
_SURENESSES = np.arange(0.2, 0.91, 0.1).round(1)
_PULLS = np.linspace(0, 1, 11)
_ROUNDS, _EXACT_SLICES = 20, 0.05
_PRIOR_SUBJECTS = 0.2  # of evidence for leaving the heights as they are
_ON_SLICES = 0.95


@dataclass(frozen=True, eq=False)
class Trial:
    """One scan, in indices of its crop."""

    starts: Array
    truth: Array
    places: Array
    """(landmarks, 2) Of the heat."""
    heat_heights: Array
    columns: Array
    true_ends: Array
    """(tissues, 2) NaN if unknown."""
    fold: int


def first_readout(cascade: Cascade, tissues: int, copies: int) -> Readout:
    """It moves nothing yet."""
    misses = np.array(list(cascade.visit("errors", lambda own: own.shown_misses_mm, copies)))
    count, least_mm = misses.shape[1], 0.01 * cascade.anatomy.scale_mm
    typical_mm = np.nanmedian(np.linalg.norm(misses, axis=2), axis=0)
    reach_mm = _REACH_MISSES * np.maximum(typical_mm, least_mm)
    heights = np.array(
        [
            own.scan.grid.to_index(own.points_lps_mm)[:, own.scan.slice_axis]
            for own in cascade.examples
        ]
    )
    shares = (np.ma.masked_invalid(abs(heights - heights.round())) < _EXACT_SLICES).mean(axis=0)
    on_slices = (shares.filled(0) >= _ON_SLICES) & cascade.anatomy.pose_model.is_stack
    weights = np.zeros((count, 2 * (count + tissues) + 1))
    return Readout(
        reach_mm.astype(np.float32),
        np.zeros(count),
        np.full((tissues, 2), 0.5),
        weights,
        tuple(on_slices.tolist()),
    )


def try_network(network: Network, augmented: AugmentedScan) -> Trial:
    example, readout = augmented.example, network.readout
    grid, answer = network.answer(augmented.context, augmented.candidate)
    starts = grid.to_index(augmented.candidate.points_lps_mm)
    truth = np.where(example.shown[:, None], grid.to_index(example.points_lps_mm), np.nan)
    if not example.shown.all() and example.hidden is not None:
        truth[:, 2] = np.nan  # Heights that rest on a hidden end cannot be known.
    sigmas = readout.reach_mm / grid.spacing_mm[0]
    places = np.array([answer.place(n, start, sigmas[n])[0] for n, start in enumerate(starts)])
    values = network.tissues.values if network.tissues else ()
    true_ends = np.full((len(values), 2), np.nan)
    if example.tissues is not None:
        labels = example.tissues_on(grid)
        for value, ends in zip(values, true_ends, strict=True):
            if len(slices := np.flatnonzero(np.any(labels == value, axis=(1, 2)))):
                ends[:] = slices[[0, -1]]
    heights = readout.heat_heights(answer, starts, grid)
    return Trial(starts, truth, places, heights, answer.columns, true_ends, augmented.fold)


def fit_readout(first: Readout, trials: Sequence[Trial], subjects: int) -> Readout:
    first = replace(first, least_sureness=_least_sureness(trials))
    gaps = np.array([first.gaps(t.starts, t.heat_heights, t.columns)[0] for t in trials]).swapaxes(
        0, 1
    )
    starts, truth, places = (
        np.array([getattr(own, name) for own in trials]).swapaxes(0, 1)
        for name in ("starts", "truth", "places")
    )
    misses = truth - starts
    left = misses[..., :2] - _PULLS[:, None, None, None] * (places - starts[..., :2])
    pulls = _PULLS[np.nansum(np.linalg.norm(left, axis=3), axis=2).argmin(axis=0)]
    weights = [_least_deviations(*own, subjects) for own in zip(gaps, misses[..., 2], strict=True)]
    # Rounding hides the last digits, which the linear algebra library's threads may change.
    return replace(first, pulls=pulls, height_weights=np.round(weights, 3).astype(np.float32) + 0)


def _least_sureness(trials: Sequence[Trial]) -> Array:
    """A network gives a slice beyond a tissue's end a patchy label, and not none."""
    misses = [
        [
            tissue_ends(t.columns, np.full(t.true_ends.shape, least))[..., 0] - t.true_ends
            for t in trials
        ]
        for least in _SURENESSES
    ]
    return _SURENESSES[np.nansum(np.minimum(np.abs(misses), 1), axis=1).argmin(axis=0)]


def _least_deviations(gaps: Array, wanted: Array, subjects: int) -> Array:
    """A weighted mean of heights, and a constant. Negative weights would mislead on odd scans."""
    known = ~np.isnan(wanted)
    gaps, wanted = np.c_[gaps, -gaps[:, -1]][known], wanted[known]
    prior = np.sqrt(_PRIOR_SUBJECTS * (len(wanted) + 1) / subjects) * np.eye(gaps.shape[1])
    weights = np.zeros(gaps.shape[1])
    for _ in range(_ROUNDS):
        trust = np.maximum(abs(wanted - gaps @ weights), _EXACT_SLICES) ** -0.5
        rows, targets = (
            np.vstack([gaps * trust[:, None], prior]),
            np.r_[wanted * trust, 0 * weights],
        )
        weights = scipy.optimize.nnls(rows, targets, maxiter=100 * len(weights))[0]
    return np.append(weights[:-2], weights[-2] - weights[-1])
