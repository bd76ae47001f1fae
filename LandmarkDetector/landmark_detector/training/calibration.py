"""Fitting radii and statuses to the errors on subjects that the trees never saw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from landmark_detector.core.geometry import unit_axes
from landmark_detector.core.landmark import as_landmarks
from landmark_detector.core.measurements import Measurement, measure
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.candidate import Candidate
from landmark_detector.detection.corrections import follow_pins
from landmark_detector.detection.uncertainty import (
    CUES,
    Uncertainty,
    measure_cues,
    with_scan_means,
)
from landmark_detector.training.evaluation import Evaluation
from landmark_detector.training.examples import Example
from landmark_detector.training.stages.local_forests import SUPPORT_WEIGHT
from stratified_forest.arrays import Array

_COVERAGE = 0.9  # what "radius90" promises
_DOUBTED_POINTS = 0.05  # of right answers; about what a reviewer will put up with
_PIN_TRIALS = 400
_LEAST_MEASURED = 15
_MISSED = 0.5  # mean error, in times the anatomy's scale
_BLANK_AROUND = CUES.index("blank around it")


@dataclass(frozen=True, eq=False)
class Prediction:
    """What the stages did on one scan, beside the truth."""

    candidate: Candidate
    cues: Array
    errors_mm: Array
    """(landmarks, 3) Along the anatomy's axes; NaN where the case has no such point."""
    hidden: Array
    """(landmarks,) Whether augmentation blanked the true point or cut it off."""
    fold: int

    @classmethod
    def of(cls, candidate: Candidate, example: Example, fold: int, step_mm: float) -> "Prediction":
        errors = (example.points_lps_mm - candidate.points_lps_mm) @ unit_axes(candidate.pose)
        hidden = np.zeros(len(errors), bool) if example.hidden is None else example.hidden
        cues = measure_cues(candidate, example.scan, step_mm)
        return cls(replace(candidate, evidence=None), cues, errors, hidden, fold)

    @property
    def shown(self) -> Array:
        return ~self.hidden & ~np.isnan(self.errors_mm[:, 0])

    @property
    def distances_mm(self) -> Array:
        return np.where(self.shown, np.linalg.norm(self.errors_mm, axis=1), np.nan)


def calibrate(
    augmented: Sequence[Prediction],
    originals: Sequence[Prediction],
    anatomy: Anatomy,
    step_mm: float,
    subjects: int,
) -> Uncertainty:
    """The many augmented scans show how cues relate to errors. The real ones set the levels."""
    floor_mm = 0.005 * anatomy.scale_mm
    masked = [
        np.where(prediction.shown[:, None], prediction.cues, np.nan) for prediction in originals
    ]
    typical_cues = np.nanmedian(masked, axis=0)
    weights, typical_mm = _fit_radii(augmented, typical_cues, floor_mm)
    uncertainty = Uncertainty(
        step_mm=step_mm,
        typical_cues=typical_cues.round(4),
        radii_mm=typical_mm,
        radius_weights=weights.round(4) + 0,
        absence_weights=_fit_absence(augmented, typical_cues).round(3) + 0,
        support_weight=SUPPORT_WEIGHT,
        least_score=-1e9,
        most_widening=1e9,
        correlation=np.eye(3 * len(typical_mm)),
    )

    verdicts = [
        uncertainty.assess(prediction.candidate, prediction.cues) for prediction in originals
    ]
    radii = np.array([verdict.radii_mm for verdict in verdicts])
    distances = np.array([prediction.distances_mm for prediction in originals])
    factor = max(float(np.nanquantile(distances / radii, _coverage_for(subjects))), 0.5)
    widening = (radii / typical_mm)[~np.isnan(distances)]
    is_right = np.nanmean(distances, axis=1) < _MISSED * anatomy.scale_mm
    scores = np.array([verdict.score for verdict in verdicts])
    return replace(
        uncertainty,
        radii_mm=(typical_mm * factor).astype(np.float32),
        least_score=round(_least_score(scores, is_right), 3),
        most_widening=round(float(np.quantile(widening, 1 - _DOUBTED_POINTS)), 3),
        correlation=_fit_correlation(augmented, uncertainty, anatomy),
    )


def _coverage_for(subjects: int) -> float:
    """A few subjects show less of the variety that new ones will."""
    return float(np.interp(subjects, (10, 50), (0.95, _COVERAGE)))


def errors_in_margins(
    measurements: Sequence[Measurement], evaluation: Evaluation
) -> dict[str, list[float]]:
    """By name, each measurement's errors over its margins."""
    ratios: dict[str, list[float]] = {own.name: [] for own in measurements}
    for score in evaluation.cases:
        truth = as_landmarks(score.case.points_lps_mm)
        for found, true in zip(
            *(measure(measurements, p) for p in (score.landmarks, truth)), strict=True
        ):
            if found.value is not None and true.value is not None and found.margin90:
                ratios[found.name].append(abs(found.value - true.value) / found.margin90)
    return ratios


def calibrate_measurements(
    measurements: Sequence[Measurement], validation: Evaluation
) -> tuple[Measurement, ...]:
    """Widen or narrow each margin until it covers as many errors as the radii do."""
    ratios = errors_in_margins(measurements, validation)
    return tuple(
        replace(own, widening=round(float(np.clip(np.quantile(seen, _COVERAGE), 0.2, 5)), 3))
        if len(seen := ratios[own.name]) >= _LEAST_MEASURED
        else own
        for own in measurements
    )


def _least_score(scores: Array, is_right: Array) -> float:
    """Just below nearly all the scans where the anatomy was found."""
    if not is_right.any():
        return float(scores.max()) + 1
    right = scores[is_right]
    # The fewer the scans, the farther below their range a new one may fall.
    return float(np.quantile(right, 0.04) - 30 * max(right.std(), 1) / len(right))


def _fit_radii(
    predictions: Sequence[Prediction], typical_cues: Array, floor_mm: float
) -> tuple[Array, Array]:
    """Weights of the cues on the log error, and each landmark's typical error."""
    logs = np.log(np.array([prediction.distances_mm for prediction in predictions]) + floor_mm)
    inputs = np.array([with_scan_means(t.cues - typical_cues, t.shown) for t in predictions])
    known = ~np.isnan(logs)
    x = (inputs - np.nanmean(np.where(known[..., None], inputs, np.nan), axis=0))[known]
    y = (logs - np.nanmean(logs, axis=0))[known]
    weights = np.linalg.solve(x.T @ x + 1e-3 * len(x) * np.eye(x.shape[1]), x.T @ y)
    return weights, np.exp(np.nanquantile(logs - inputs @ weights, 0.8, axis=0)).astype(np.float32)


def _fit_absence(predictions: Sequence[Prediction], typical_cues: Array) -> Array:
    """Logistic regression for whether a point is hidden."""
    excess = np.concatenate([prediction.cues - typical_cues for prediction in predictions])
    shown, hidden = (
        np.concatenate([getattr(t, name) for t in predictions]) for name in ("shown", "hidden")
    )
    # A point that a case lacks was either not in the scan or just not placed. Blanks tell which.
    hidden |= ~shown & (excess[:, _BLANK_AROUND] > 0.25)
    x, y = np.c_[excess, np.ones(len(excess))][shown | hidden], hidden[shown | hidden]
    # With few examples the fit stays near this: mostly blank means absent.
    prior = np.array([0, 0, 4, 6, 2, -6.0])
    weights = prior.copy()
    for _ in range(25):
        chances = 0.5 + 0.5 * np.tanh(x @ weights / 2)
        curvature = (x.T * chances * (1 - chances)) @ x + np.eye(len(weights))
        step = np.linalg.solve(curvature, x.T @ (y - chances) - (weights - prior))
        weights += step / max(np.abs(step).max(), 1)
    return weights


def _fit_correlation(
    predictions: Sequence[Prediction], uncertainty: Uncertainty, anatomy: Anatomy
) -> Array:
    """Of the errors over their radii, shrunk as far as serves pins on the folds left out."""
    radii = np.array([uncertainty.assess(t.candidate, t.cues).radii_mm for t in predictions])
    errors = np.array([np.where(t.shown[:, None], t.errors_mm, 0) for t in predictions])
    scaled = errors / radii[:, :, None]
    scaled *= 2 / np.maximum(np.linalg.norm(scaled, axis=2, keepdims=True), 2)
    folds = np.array([prediction.fold for prediction in predictions])
    shape = anatomy.mean_shape_mm / anatomy.scale_mm
    squared_gaps = np.sum((shape[:, None] - shape) ** 2, axis=2)

    def covariance_of(chosen: Array) -> Array:
        flat = scaled[chosen].reshape(-1, shape.size)
        covariance = flat.T @ flat
        return covariance / max(covariance.diagonal().max(), 1e-9)

    def shrunk(covariance: Array, share: float, reach: float) -> Array:
        """Far landmarks' correlations are mostly noise, so they fade with distance."""
        kept = share * np.exp(-squared_gaps / reach**2) + (1 - share) * np.eye(len(shape))
        return covariance * np.kron(kept, np.ones((3, 3)))

    of_others = {fold: covariance_of(folds != fold) for fold in np.unique(folds)}

    def error_after_a_pin(shrinkage: tuple[float, float]) -> float:
        total, correlations = 0.0, {f: shrunk(c, *shrinkage) for f, c in of_others.items()}
        for prediction, truth, radius in zip(
            predictions[:_PIN_TRIALS], errors, radii, strict=False
        ):
            distances = np.linalg.norm(truth, axis=1, keepdims=True)
            pins = np.where(distances == distances.max(), truth, np.nan)
            moved = follow_pins(0 * truth, pins, radius, np.eye(4), correlations[prediction.fold])
            total += np.linalg.norm(moved - truth, axis=1)[prediction.shown].sum()
        return total

    best = min(product((0.2, 0.5, 0.8, 1.0), (0.4, 1.0, 100.0)), key=error_after_a_pin)
    return shrunk(covariance_of(folds >= 0), *best).round(3).astype(np.float32) + 0
