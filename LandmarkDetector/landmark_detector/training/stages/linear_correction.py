"""Fitting the linear correction that follows the local forests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.stages.linear_correction import (
    LinearCorrection,
    discrepancies,
    joint_inputs,
)
from landmark_detector.training.cascade import AugmentedScan, Cascade, Trained
from landmark_detector.training.data_summary import DataSummary
from landmark_detector.training.stage import StageSettings
from stratified_forest import FOLDS
from stratified_forest.arrays import Array

_ROUNDS = 10
_FEW_COPIES = 4


class _Regularisation(NamedTuple):
    ridge: float
    """On the weights that join all points."""
    sharing: float = 0.15
    """How hard each landmark's pulls are drawn to those of all."""
    pulls: tuple[float, float] = (-np.inf, np.inf)
    """The least and the greatest."""


_OFF = 1e7
_REGULARISATIONS = (
    *map(_Regularisation, 10.0 ** np.arange(-1.5, 1.6, 0.75)),
    _Regularisation(_OFF),
    _Regularisation(_OFF, _OFF),
)
_AVERAGING = _Regularisation(_OFF, _OFF, (0, 0.7))


@dataclass(frozen=True)
class LinearCorrectionSettings(StageSettings):
    """Cross-validation sets its strength, which with few subjects is next to none."""

    title = "Linear correction"
    costly_detail: float | None = None
    """On scans this fine the stages before it are slow, so it learns from a few copies only."""

    def needless(self, data: DataSummary, earlier: Sequence[StageSettings]) -> str:
        undoes = data.has_own_texture and self._is_costly(data)
        return "with so few scans it would undo the matched filters" if undoes else ""

    def _is_costly(self, data: DataSummary) -> bool:
        return self.costly_detail is not None and data.detail >= self.costly_detail

    def train(self, cascade: Cascade) -> Trained:
        is_costly = self._is_costly(cascade.data)

        def read(augmented: AugmentedScan) -> tuple[Array, Array, int]:
            gaps = discrepancies(augmented.candidate, augmented.context.anatomy)
            # Among few copies, the long gaps of a few hidden points would decide.
            misses = augmented.shown_misses_mm if is_costly else augmented.misses_mm
            return gaps, misses, augmented.fold

        seen = cascade.visit("fitting", read, _FEW_COPIES if is_costly else None)
        gaps, misses, folds = map(np.array, zip(*seen, strict=True))
        anatomy = cascade.anatomy
        # Of two, each one's error is the other's reversed, which would pass for a pattern.
        strengths = _REGULARISATIONS if cascade.population.subjects > 2 else (_AVERAGING,)
        fits = {
            strength: tuple(
                _fit(gaps[folds != n], misses[folds != n], anatomy, strength) for n in range(FOLDS)
            )
            for strength in strengths
        }

        def error_with(strength: _Regularisation) -> float:
            pairs = zip(gaps, folds, strict=True)
            moves = [fits[strength][fold].moves(own, anatomy) for own, fold in pairs]
            return float(np.nansum(np.linalg.norm(misses - moves, axis=2)))

        best = min(strengths, key=error_with)
        return Trained(_fit(gaps, misses, anatomy, best), fits[best])


def _fit(
    gaps: Array, misses: Array, anatomy: Anatomy, strength: _Regularisation
) -> LinearCorrection:
    """Ridge regression in which no miss counts for more than a median one (Huber's loss)."""
    typical = max(float(np.nanmedian(np.linalg.norm(misses, axis=2))), 1e-9)
    inputs = np.array([joint_inputs(own, anatomy) for own in gaps])
    penalty = strength.ridge * typical**2 * len(inputs) * np.eye(inputs.shape[1])
    prior = strength.sharing * typical**2 * len(inputs)
    solver = np.linalg.solve(inputs.T @ inputs + penalty, inputs.T)
    own = np.ascontiguousarray(gaps.transpose(2, 0, 3, 1))  # [landmark, scan, axis, kind]
    by_own, by_all = np.zeros_like(misses), np.zeros_like(misses)
    for _ in range(_ROUNDS):
        rest = np.nan_to_num(misses - by_own - by_all)
        trust = typical / np.maximum(np.linalg.norm(rest, axis=2, keepdims=True), typical)
        trust[np.isnan(misses[..., 0])] = 0
        pulls = _fit_pulls(own, (by_own + rest).swapaxes(0, 1), trust.swapaxes(0, 1), prior)
        pulls = np.clip(pulls, *strength.pulls)
        by_own = (own @ pulls[:, None, :, None])[..., 0].swapaxes(0, 1)
        targets = by_all + trust * np.nan_to_num(misses - by_own - by_all)
        weights = solver @ targets.reshape(len(inputs), -1)
        by_all = (inputs @ weights).reshape(misses.shape)
    # Rounding hides the last digits, which the linear algebra library's threads may change.
    return LinearCorrection(
        *(np.round(values, 4).astype(np.float32) + 0 for values in (pulls.T, weights))
    )


def _fit_pulls(gaps: Array, misses: Array, trust: Array, prior: float) -> Array:
    """(landmarks, kinds) So few numbers can be learnt from a few subjects, given what all share."""
    count, _, _, kinds = gaps.shape
    weighted = (gaps * trust[..., None]).reshape(count, -1, kinds).swapaxes(1, 2)
    squares = weighted @ gaps.reshape(count, -1, kinds)
    products = weighted @ misses.reshape(count, -1, 1)
    # Two landmarks always fit the mean shape exactly, and a first round has one earlier place.
    shared = np.linalg.pinv(squares.sum(axis=0), 1e-6) @ products.sum(axis=0)
    return np.linalg.solve(squares + prior * np.eye(kinds), products + prior * shared)[..., 0]
