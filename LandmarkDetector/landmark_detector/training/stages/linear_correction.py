"""Fitting the linear correction that follows a round of local forests."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from landmark_detector.core.geometry import untransform
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.candidate import Candidate, Job
from landmark_detector.detection.stages.linear_correction import Fusion, discrepancies, joint_inputs
from landmark_detector.training.cascade import Cascade, Episode
from stratified_forest import FOLDS
from stratified_forest.arrays import Array

_ROUNDS = 10


class _Caution(NamedTuple):
    ridge: float
    """On the weights that join all points."""
    sharing: float = 0.15
    """How hard each landmark's pulls are drawn to those of all."""


_OFF = 1e7
_CAUTIONS = (
    *map(_Caution, 10.0 ** np.arange(-1.5, 1.6, 0.75)),
    _Caution(_OFF),
    _Caution(_OFF, _OFF),
)


@dataclass(frozen=True, eq=False)
class FusionInTraining(Fusion):
    """With many landmarks and few subjects, a fusion would know its own subjects by heart."""

    without_fold: tuple[Fusion, ...]

    @property
    def whole(self) -> Fusion:
        return Fusion(self.pulls, self.weights)

    def run(self, job: Job, candidates: list[Candidate]) -> list[Candidate]:
        own = self.whole if job.fold is None else self.without_fold[job.fold]
        return own.run(job, candidates)


def train_fusion(cascade: Cascade) -> Fusion:
    def teach(episode: Episode) -> tuple[Array, Array, int | None]:
        candidate = episode.candidate
        truth, found = untransform(
            candidate.pose, np.array([episode.example.points_lps_mm, candidate.points_lps_mm])
        )
        return discrepancies(candidate, episode.job.anatomy), truth - found, episode.job.fold

    lessons = cascade.visit("Fusion", teach)
    gaps, misses, folds = map(np.array, zip(*lessons, strict=True))
    anatomy = cascade.anatomy

    def without_each_fold(caution: _Caution) -> tuple[Fusion, ...]:
        return tuple(
            _fit(gaps[folds != n], misses[folds != n], anatomy, caution) for n in range(FOLDS)
        )

    fits = {caution: without_each_fold(caution) for caution in _CAUTIONS}

    def error_with(caution: _Caution) -> float:
        moves = [
            fits[caution][fold].moves(own, anatomy) for own, fold in zip(gaps, folds, strict=True)
        ]
        return float(np.nansum(np.linalg.norm(misses - moves, axis=2)))

    caution = min(_CAUTIONS, key=error_with)
    whole = _fit(gaps, misses, anatomy, caution)
    stage = FusionInTraining(whole.pulls, whole.weights, fits[caution])
    cascade.then_run(stage)
    return stage


def _fit(gaps: Array, misses: Array, anatomy: Anatomy, caution: _Caution) -> Fusion:
    """Ridge regression in which no miss counts for more than a median one (Huber's loss)."""
    typical = max(float(np.nanmedian(np.linalg.norm(misses, axis=2))), 1e-9)
    inputs = np.array([joint_inputs(own, anatomy) for own in gaps])
    penalty = caution.ridge * typical**2 * len(inputs) * np.eye(inputs.shape[1])
    prior = caution.sharing * typical**2 * len(inputs)
    solver = np.linalg.solve(inputs.T @ inputs + penalty, inputs.T)
    own = np.ascontiguousarray(gaps.transpose(2, 0, 3, 1))  # [landmark, episode, axis, kind]
    by_own, by_all = np.zeros_like(misses), np.zeros_like(misses)
    for _ in range(_ROUNDS):
        rest = np.nan_to_num(misses - by_own - by_all)
        trust = typical / np.maximum(np.linalg.norm(rest, axis=2, keepdims=True), typical)
        trust[np.isnan(misses[..., 0])] = 0
        pulls = _fit_pulls(own, (by_own + rest).swapaxes(0, 1), trust.swapaxes(0, 1), prior)
        by_own = (own @ pulls[:, None, :, None])[..., 0].swapaxes(0, 1)
        targets = by_all + trust * np.nan_to_num(misses - by_own - by_all)
        weights = solver @ targets.reshape(len(inputs), -1)
        by_all = (inputs @ weights).reshape(misses.shape)
    # Rounding hides the last digits, which the linear algebra library's threads may change.
    return Fusion(*(np.round(values, 4).astype(np.float32) + 0 for values in (pulls.T, weights)))


def _fit_pulls(gaps: Array, misses: Array, trust: Array, prior: float) -> Array:
    """(landmarks, kinds) So few numbers can be learnt from a few subjects, given what all share."""
    count, _, _, kinds = gaps.shape
    weighted = (gaps * trust[..., None]).reshape(count, -1, kinds).swapaxes(1, 2)
    squares = weighted @ gaps.reshape(count, -1, kinds)
    products = weighted @ misses.reshape(count, -1, 1)
    # Two landmarks always fit the mean shape exactly, and a first round has one earlier place.
    shared = np.linalg.pinv(squares.sum(axis=0), 1e-6) @ products.sum(axis=0)
    return np.linalg.solve(squares + prior * np.eye(kinds), products + prior * shared)[..., 0]
