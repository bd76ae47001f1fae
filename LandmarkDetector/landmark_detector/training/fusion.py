"""Fitting the last, linear correction."""

import numpy as np

from landmark_detector.geometry import untransform
from landmark_detector.stages.fusion import Fusion, discrepancies
from landmark_detector.training.cascade import Cascade, Episode
from stratified_forest.arrays import Array

_RIDGES = 10.0 ** np.arange(-1.5, 3.1, 0.5)
_ROUNDS = 10


def train_fusion(cascade: Cascade) -> Fusion:
    def teach(episode: Episode) -> tuple[Array, Array, int | None]:
        candidate = episode.candidate
        truth, found = untransform(
            candidate.pose, np.array([episode.example.points_lps_mm, candidate.points_lps_mm])
        )
        return discrepancies(candidate, cascade.anatomy), truth - found, episode.job.fold

    lessons = cascade.visit("Fusion", teach)
    inputs, misses, folds = map(np.array, zip(*lessons, strict=True))

    def error_with(ridge: float) -> float:
        total = 0.0
        for left_out in np.unique(folds)[:, None] == folds:
            moves = inputs[left_out] @ _fit(inputs[~left_out], misses[~left_out], ridge)
            total += np.nansum(
                np.linalg.norm(misses[left_out] - moves.reshape(len(moves), -1, 3), axis=2)
            )
        return total

    weights = _fit(inputs, misses, min(_RIDGES, key=error_with))
    # Rounding hides the last digits, which the linear algebra library's threads may change.
    stage = Fusion(np.round(weights, 4).astype(np.float32) + 0)
    cascade.then_run(stage)
    return stage


def _fit(inputs: Array, misses: Array, ridge: float) -> Array:
    """Ridge regression in which no miss pulls harder than a median one (Huber's loss)."""
    typical = max(float(np.nanmedian(np.linalg.norm(misses, axis=2))), 1e-9)
    penalty = ridge * typical**2 * len(inputs) * np.eye(inputs.shape[1])
    solver = np.linalg.solve(inputs.T @ inputs + penalty, inputs.T)
    # All landmarks share how far each is drawn to the mean shape and to its earlier place. Those
    # two numbers can be learnt from a few subjects, so they are not shrunk.
    outputs = misses[0].size
    own = inputs[:, :-1].reshape(len(inputs), 2, outputs).transpose(0, 2, 1).reshape(-1, 2)
    # Two landmarks always fit the mean shape exactly, and then that number means nothing.
    shared_solver = np.linalg.pinv(own, 1e-3)
    shared, weights = np.zeros(2), np.zeros((inputs.shape[1], outputs))
    for _ in range(_ROUNDS):
        by_own, by_all = (own @ shared).reshape(-1, outputs), inputs @ weights
        rest = np.nan_to_num(misses - (by_own + by_all).reshape(misses.shape))
        rest *= typical / np.maximum(np.linalg.norm(rest, axis=2, keepdims=True), typical)
        targets = by_own + by_all + rest.reshape(by_all.shape)
        shared = shared_solver @ (targets - by_all).ravel()
        weights = solver @ (targets - (own @ shared).reshape(-1, outputs))
    weights[:-1] += np.kron(shared[:, None], np.eye(outputs))
    return weights
