"""Training the matched filters, by Fisher's discriminant between a place and those beside it."""

from dataclasses import replace

import numpy as np

from landmark_detector.detection.candidate import or_else
from landmark_detector.detection.stages.matched_filters import (
    FILTER_SHAPE,
    SLIDES,
    MatchedFilters,
    Slabs,
    expected_slides,
    patches_of,
)
from landmark_detector.training.cascade import Cascade, Episode
from stratified_forest import FOLDS
from stratified_forest.arrays import Array

_COPIES = 4
_LEAST_SPREAD, _RIGHT_SPREAD = 0.6, 0.8  # steps
_WRONG_SPREADS = 1.8  # of the errors
_RIDGE = 5.0
_TRUSTS = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


def train_matched_filters(cascade: Cascade, step_mm: float) -> MatchedFilters:
    cascade.progress.note(f"Matched filters: steps of {step_mm:.2g} mm.")
    errors = np.array(list(cascade.visit_some("Matched filters: errors", _errors_mm, _COPIES)))
    slabs = _slabs_along(errors / step_mm, step_mm)
    stage = MatchedFilters(slabs, _fit_filters(cascade, slabs))

    def respond(episode: Episode) -> Array:
        return stage.responses(episode.job, episode.candidate)

    responses = np.array(list(cascade.visit_some("Matched filters: weighing", respond, _COPIES)))
    wanted = np.einsum("ela,lab->elb", errors / step_mm, slabs.axes)

    def error_with(trust: float) -> float:
        slides = expected_slides(trust * responses + slabs.log_priors())
        return float(np.nansum(np.linalg.norm(wanted - slides @ np.eye(2, 3), axis=2)))

    # Rounding hides the last digits, which the linear algebra library's threads may change.
    filters = np.round(min(_TRUSTS, key=error_with) * stage.filters, 2).astype(np.float32) + 0
    stage = replace(stage, filters=filters)
    cascade.then_run(stage)
    return stage


def _errors_mm(episode: Episode) -> Array:
    """(landmarks, 3) In the anatomy's frame; NaN for a point that the scan does not show."""
    example, candidate = episode.example, episode.candidate
    gaps = example.points_lps_mm - candidate.points_lps_mm
    if example.hidden is not None:
        gaps[example.hidden] = np.nan
    return gaps @ np.linalg.inv(candidate.pose[:3, :3]).T


def _slabs_along(errors: Array, step_mm: float) -> Slabs:
    """`errors` are (episodes, landmarks, 3), in steps. Gross ones count less."""
    lengths = np.linalg.norm(errors, axis=2, keepdims=True)
    most = 3 * np.nanmedian(lengths, axis=0) + 1e-9
    errors = np.nan_to_num(errors * most / np.maximum(lengths, most))
    counts = np.sum(~np.isnan(lengths), axis=0)[:, None]
    variances, axes = np.linalg.eigh(np.einsum("ela,elb->lab", errors, errors) / counts)
    spreads = np.sqrt(np.clip(variances[:, :0:-1], _LEAST_SPREAD**2, 1e4))
    return Slabs(step_mm, axes[..., ::-1].round(4) + 0, spreads.round(3))


def _fit_filters(cascade: Cascade, slabs: Slabs) -> Array:
    def look(episode: Episode) -> tuple[Array, int | None]:
        truth = or_else(episode.example.points_lps_mm, episode.candidate.points_lps_mm)
        details = slabs.details(episode.job.scan, episode.candidate.pose, truth)
        details[np.isnan(_errors_mm(episode)[:, 0])] = 0
        return details, episode.job.fold

    lessons = cascade.visit_some("Matched filters: sampling", look, _COPIES)
    details, folds = map(np.array, zip(*lessons, strict=True))
    filters = [
        _discriminants(own, folds, spreads)
        for own, spreads in zip(details.swapaxes(0, 1), slabs.spreads, strict=True)
    ]
    return np.stack(filters, axis=1)


def _discriminants(details: Array, folds: Array, spreads: Array) -> Array:
    """(folds, weights) From one landmark's slabs about its true place."""
    wrong = np.exp(-0.5 * np.sum((SLIDES / (_WRONG_SPREADS * spreads)) ** 2, axis=1))
    is_near = wrong > 0.03
    wrong = wrong[is_near] / wrong[is_near].sum()
    right = wrong * np.exp(-0.5 * np.sum((SLIDES[is_near] / _RIGHT_SPREAD) ** 2, axis=1))
    size = int(np.prod(FILTER_SHAPE))
    scatters, gaps = np.zeros((FOLDS, size, size)), np.zeros((FOLDS, size))
    for slab, fold in zip(details, folds, strict=True):
        patches = patches_of(slab)[is_near]
        patches = patches - wrong @ patches
        gaps[fold] += right @ patches / right.sum()
        patches *= np.sqrt(wrong)[:, None]
        scatters[fold] += patches.T @ patches
    filters = []
    for scatter, gap in zip(scatters.sum(axis=0) - scatters, gaps.sum(axis=0) - gaps, strict=True):
        ridge = _RIDGE * scatter.trace() / size + 1e-9
        direction = np.linalg.solve(scatter + ridge * np.eye(size), gap)
        # Scaled to the log-odds of two Gaussians along that direction.
        filters.append(direction * (direction @ gap) / (direction @ scatter @ direction + 1e-12))
    return np.array(filters)
