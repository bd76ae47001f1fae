"""Fitting the odds that a scan does not show a point."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.intensity import SurfaceDensity
from landmark_detector.detection.uncertainty import Uncertainty
from landmark_detector.training.few_specimens import Population
from landmark_detector.training.predictions import Prediction, Predictions
from stratified_forest.arrays import Array

# Of the points of whole scans, the shares that may be doubted for possible absence, and be absent.
_SUSPECT_SHARE, _FALSELY_ABSENT_SHARE = 0.04, 0.005
# Fewer are doubted if that leaves only this share of the hidden and misplaced points unnoticed.
_UNNOTICED_SHARE, _MISPLACED = 0.04, 0.1  # the second is of the anatomy's scale
_LEAST_SUSPECT_LOG_ODDS = -3.5  # a chance of 3% is no reason for doubt
_FEW_SUSPECT_LOG_ODDS = -2.0  # to a model of few specimens, all new ones look a little odd
# With few examples the fit stays near these weights.
_ABSENCE_PRIORS = {
    "weakness": 0.5,
    "misfit": 0.5,
    "lost contrast": 2,
    "lost contrast at its first place": 2,
    "hole": 5,
    "edge": 1.5,
    "edge at its expected place": 1.5,
    "past the stack": 1.5,
}
_ABSENCE_CONSTANT = -5
# Blanked boxes teach little about how meshes break. These were chosen on training meshes with ends
# and holes cut off. Weak votes count much, since a short horn lacks surface as a broken one does.
_MESH_ABSENCE = {
    "weakness": 5.0,
    "misfit": 0.8,
    "missing surface": 0.6,
    "missing surface, farther": 1.8,
    "missing surface at the point": 1.3,
    "open rim": 5.0,
}
_MESH_ABSENCE_CONSTANT, _MESH_SUSPECT_LOG_ODDS = -7.5, -4.0
# A closed surface may be broken or just oddly shaped, so up to here its point is only doubtful.
_MESH_ABSENT_LOG_ODDS = 5.0


def with_absence(
    uncertainty: Uncertainty, predictions: Predictions, anatomy: Anatomy, population: Population
) -> Uncertainty:
    if isinstance(anatomy.intensity, SurfaceDensity):
        known = [_MESH_ABSENCE.get(name, 0) for name in uncertainty.cue_names]
        return replace(
            uncertainty,
            absence_weights=np.array([*known, _MESH_ABSENCE_CONSTANT]),
            absent_log_odds=_MESH_ABSENT_LOG_ODDS,
            doubtful_log_odds=_MESH_SUSPECT_LOG_ODDS,
        )
    weights = _fit_absence(predictions.altered, uncertainty.cue_names, uncertainty.typical_cues)
    uncertainty = replace(uncertainty, absence_weights=weights.round(3) + 0)

    def quantile(some: Sequence[Prediction], share: float) -> float:
        own = [uncertainty.absence(p.cues)[p.shown] for p in some if p.is_right(anatomy)]
        return round(float(np.quantile(np.concatenate(own), 1 - share)), 3) if own else 0.0

    far_mm = _MISPLACED * anatomy.scale_mm
    misplaced = np.concatenate(
        [
            uncertainty.absence(own.cues)[
                own.hidden & (np.linalg.norm(own.errors_mm, axis=1) > far_mm)
            ]
            for own in predictions.altered
        ]
    )
    needed = (
        round(float(np.quantile(misplaced, _UNNOTICED_SHARE)), 3) if len(misplaced) else -np.inf
    )
    affordable = quantile(predictions.originals, _SUSPECT_SHARE)
    whole = [*predictions.originals, *(own for own in predictions.altered if not own.hidden.any())]
    least = _FEW_SUSPECT_LOG_ODDS if population.has_variants else _LEAST_SUSPECT_LOG_ODDS
    # Whole radiographs have saturated patches, which look as blank as a mask does.
    falsely_absent = 0 if anatomy.pose_model.is_flat else _FALSELY_ABSENT_SHARE
    return replace(
        uncertainty,
        absent_log_odds=max(quantile(whole, falsely_absent), 0.0),
        doubtful_log_odds=float(np.clip(max(affordable, needed), least, 0)),
    )


def _fit_absence(
    predictions: Sequence[Prediction], cue_names: Sequence[str], typical_cues: Array
) -> Array:
    """Logistic regression for whether a point is hidden."""
    excess = np.concatenate([own.cues - typical_cues for own in predictions])
    shown, hidden = (
        np.concatenate([getattr(own, name) for own in predictions]) for name in ("shown", "hidden")
    )
    # A point that a case lacks was either not in the scan or just not placed. A hole tells which.
    hidden |= ~shown & (excess[:, cue_names.index("hole")] > 0.25)
    x, y = np.c_[excess, np.ones(len(excess))][shown | hidden], hidden[shown | hidden]
    prior = np.array(
        [*(_ABSENCE_PRIORS.get(name, 0) for name in cue_names), _ABSENCE_CONSTANT], float
    )
    weights = prior.copy()
    for _ in range(25):
        chances = 0.5 + 0.5 * np.tanh(x @ weights / 2)
        curvature = (x.T * chances * (1 - chances)) @ x + np.eye(len(weights))
        step = np.linalg.solve(curvature, x.T @ (y - chances) - (weights - prior))
        weights += step / max(np.abs(step).max(), 1)
    return weights
