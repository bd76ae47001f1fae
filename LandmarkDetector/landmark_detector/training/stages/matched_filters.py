"""Training the matched filters, by Fisher's discriminant between a place and those beside it."""

from dataclasses import dataclass

import numpy as np

from landmark_detector.detection.candidate import or_else
from landmark_detector.detection.stages.matched_filters import (
    FILTER_SHAPE,
    SLIDES,
    FilterWindows,
    MatchedFilters,
    expected_slides,
    patches_of,
)
from landmark_detector.training.cascade import AugmentedScan, Cascade, Trained
from landmark_detector.training.stage import GridSettings
from stratified_forest import FOLDS
from stratified_forest.arrays import Array

_COPIES = 4
_LEAST_SPREAD, _RIGHT_SPREAD = 0.6, 0.8  # steps
_WRONG_SPREADS = 1.8  # of the errors
_RIDGE = 5.0
_BLUR = 2.5  # steps
_STEP = 0.7  # of the voxels of local forests of the same detail
_FEW_GAIN = 0.5  # the faint marks of one or two meshes may be theirs alone
_GAINS = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


@dataclass(frozen=True)
class MatchedFilterSettings(GridSettings):
    title = "Matched filters"
    detail: float = 70

    def train(self, cascade: Cascade) -> Trained:
        voxel_mm = max(cascade.anatomy.scale_mm / self.detail, float(cascade.data.finest_mm.min()))
        step_mm = _STEP * voxel_mm
        cascade.progress.note(f"{cascade.title}: steps of {step_mm:.2g} mm.")
        errors = cascade.visit("errors", lambda augmented: augmented.shown_misses_mm, _COPIES)
        misses = np.array(list(errors)) / step_mm
        windows = _windows_along(misses, step_mm)

        def look(augmented: AugmentedScan) -> tuple[Array, Array, int]:
            scan, candidate = augmented.context.scan, augmented.candidate
            truth = or_else(augmented.example.points_lps_mm, candidate.points_lps_mm)
            at_truth = windows.details(scan, candidate.pose, truth)
            at_start = windows.details(scan, candidate.pose, candidate.points_lps_mm)
            return at_truth, at_start, augmented.fold

        looks = cascade.visit("sampling", look, _COPIES)
        at_truth, at_start, folds = map(np.array, zip(*looks, strict=True))
        at_truth[np.isnan(misses[..., 0])] = 0
        pairs = zip(at_truth.swapaxes(0, 1), windows.spreads, strict=True)
        filters = np.stack([_discriminants(own, folds, spreads) for own, spreads in pairs], axis=1)
        responses = np.array(
            [
                MatchedFilters(windows, filters[fold]).responses(details)
                for details, fold in zip(at_start, folds, strict=True)
            ]
        )
        wanted = np.einsum("ela,lab->elb", misses, windows.axes)

        def error_with(gain: float) -> float:
            slides = expected_slides(gain * responses + windows.log_priors())
            return float(np.nansum(np.linalg.norm(wanted - slides @ np.eye(2, 3), axis=2)))

        filters *= min(_GAINS, key=error_with)
        if cascade.population.subjects <= 2 and not cascade.data.has_own_texture:
            filters *= _FEW_GAIN

        def without(fold: int | None) -> MatchedFilters:
            own = filters.mean(axis=0) if fold is None else filters[fold]
            # Rounding hides the last digits, which the linear algebra library's threads may change.
            return MatchedFilters(windows, own.round(2).astype(np.float32) + 0)

        return Trained.of(without)


def _windows_along(errors: Array, step_mm: float) -> FilterWindows:
    """`errors` are (scans, landmarks, 3), in steps. Gross ones count less."""
    lengths = np.linalg.norm(errors, axis=2, keepdims=True)
    most = 3 * np.nanmedian(lengths, axis=0) + 1e-9
    errors = np.nan_to_num(errors * most / np.maximum(lengths, most))
    counts = np.sum(~np.isnan(lengths), axis=0)[:, None]
    variances, axes = np.linalg.eigh(np.einsum("ela,elb->lab", errors, errors) / counts)
    spreads = np.sqrt(np.clip(variances[:, :0:-1], _LEAST_SPREAD**2, 1e4))
    return FilterWindows(step_mm, axes[..., ::-1].round(4) + 0, spreads.round(3), _BLUR)


def _discriminants(details: Array, folds: Array, spreads: Array) -> Array:
    """(folds, weights) From one landmark's windows about its true place."""
    wrong = np.exp(-0.5 * np.sum((SLIDES / (_WRONG_SPREADS * spreads)) ** 2, axis=1))
    is_near = wrong > 0.03
    wrong = wrong[is_near] / wrong[is_near].sum()
    right = wrong * np.exp(-0.5 * np.sum((SLIDES[is_near] / _RIGHT_SPREAD) ** 2, axis=1))
    size = int(np.prod(FILTER_SHAPE))
    scatters, gaps = np.zeros((FOLDS, size, size)), np.zeros((FOLDS, size))
    for window, fold in zip(details, folds, strict=True):
        patches = patches_of(window)[is_near]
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
