"""Telling the anatomy from anything else, by what the stages did on scans with and without it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.uncertainty import Uncertainty, signs_of_anatomy
from landmark_detector.training.predictions import Prediction, Predictions
from stratified_forest.arrays import Array

_SCORE_SPREAD = 3.0  # the standard deviation that right answers' scores are scaled to
_NEVER = 1e6


def with_recognition(
    uncertainty: Uncertainty, predictions: Predictions, anatomy: Anatomy
) -> Uncertainty:
    """A linear discriminant that takes the signs to be independent, as few scans allow no more."""

    def signs(some: Sequence[Prediction]) -> Array:
        verdicts = ((own, uncertainty.assess(own.candidate, own.cues)) for own in some)
        rows = [signs_of_anatomy(own.candidate, ~v.absent) for own, v in verdicts if v.recognised]
        return np.reshape(rows, (-1, 3))

    real = signs([own for own in predictions.originals if own.is_right(anatomy)])
    altered = [own for own in predictions.altered if own.is_right(anatomy)]
    right = np.vstack([real, signs([own for own in altered if not own.hidden.any()])])
    wrong = np.array([signs_of_anatomy(p.candidate, None) for p in predictions.negatives])
    if len(right) < 2:
        return replace(uncertainty, least_score=_NEVER)
    gaps = np.maximum(right.mean(axis=0) - wrong.mean(axis=0), 0)
    weights = gaps / (right.var(axis=0) + wrong.var(axis=0) + 1e-6)
    weights = np.round(weights * _SCORE_SPREAD / (np.std(right @ weights) + 1e-9), 3)
    groups = (real if len(real) else right, np.vstack([real, signs(altered)]))
    least = _least_score(*(own @ weights for own in (*groups, signs(predictions.negatives))))
    a, b, c = weights.tolist()
    return replace(uncertainty, score_weights=(a, b, c), least_score=round(least, 3))


def _least_score(real: Array, right: Array, wrong: Array) -> float:
    """Above the scans without the anatomy and, if that leaves room, below those with it.

    `right` has the augmented scans too, which stand for other scanners, masks and cuts.
    """
    low = np.quantile(real, 0.03)
    # The fewer the scans, the farther below their range a new one may fall.
    below_right = min(low - 30 * _SCORE_SPREAD / len(real), np.quantile(right, 0.04))
    if not len(wrong):
        return float(below_right)
    # Not the highest, since a part that was cut from a scan may still show some of the anatomy.
    above_wrong = np.quantile(wrong, 0.95) + _SCORE_SPREAD / 2
    return float(max(below_right, above_wrong, (above_wrong + low) / 2))
