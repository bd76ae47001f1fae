"""Choosing which points get forests, and learning how the others follow them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from landmark_detector.core.geometry import untransform
from landmark_detector.core.kriging import kriging
from landmark_detector.detection.followers import (
    PATCH_SIDE,
    Followers,
    cube_shape,
    cubes_about,
)
from landmark_detector.io.dataset import Case, Dataset
from landmark_detector.training.data_summary import DataSummary
from landmark_detector.training.evaluation import Evaluation
from landmark_detector.training.examples import Example
from stratified_forest.arrays import Array

# With more, time and size grow and accuracy does not: the forests share a bound on their leaves.
_MOST_TRACKED, _TRACKED_OF_MANY = 100, 60
_LEAST_TRACKED = 8  # to carry the others
_STEPS_PER_SCALE = 45
_USUAL_WIDENING = 1.0


def tracked_labels(dataset: Dataset) -> tuple[str, ...]:
    """Those that get forests: the fixed ones, unless they are very many or too few."""
    labels = dataset.labels
    is_fixed = np.array([label not in dataset.semilandmarks for label in labels])
    if is_fixed.sum() > _MOST_TRACKED:
        chosen, pool, count = np.zeros_like(is_fixed), is_fixed, _TRACKED_OF_MANY
    else:
        chosen, pool, count = is_fixed.copy(), ~is_fixed, min(_LEAST_TRACKED, len(labels))
    fullest = max(dataset.cases, key=lambda case: len(case.landmarks))
    points = fullest.points_in_order(labels)
    while chosen.sum() < count:
        others = points[chosen] if chosen.any() else np.nanmean(points, axis=0, keepdims=True)
        gaps = np.fmin.reduce(np.linalg.norm(points[:, None] - others, axis=2), axis=1)
        chosen[np.where(pool & ~chosen, np.nan_to_num(gaps), -1).argmax()] = True
    return tuple(label for label, is_chosen in zip(labels, chosen, strict=True) if is_chosen)


def learn_followers(
    labels: Sequence[str],
    tracked: Sequence[str],
    cases: Sequence[Case],
    examples: Sequence[Example],
    data: DataSummary,
) -> Followers | None:
    numbers = [n for n, label in enumerate(labels) if label not in tracked]
    if not numbers:
        return None
    anatomy = data.anatomy
    step_mm = max(anatomy.scale_mm / _STEPS_PER_SCALE, float(data.finest_mm.min()))
    shape = cube_shape(PATCH_SIDE, is_flat=anatomy.pose_model.is_flat)
    shapes, patches = [], np.zeros((len(numbers), *shape))
    for case, example in zip(cases, examples, strict=True):
        points = case.points_in_order(labels)[numbers]
        placed = ~np.isnan(points[:, 0])
        pose = anatomy.true_pose(example.points_lps_mm, example.scan)
        own, guides = (untransform(pose, p) for p in (points, example.points_lps_mm[example.shown]))
        weights, _ = kriging(guides, own[placed])
        own[placed] += weights @ (anatomy.mean_shape_mm[example.shown] - guides)
        shapes.append(own)
        if placed.any():
            cubes = cubes_about(example.scan, points[placed], pose[:3, :3] * step_mm, PATCH_SIDE)
            patches[placed] += _standardised(cubes)
    # A point that only cases which were left out have lies at the centre, and is never found.
    mean_mm = np.ma.masked_invalid(shapes).mean(axis=0).filled(0)
    stored = np.round(np.clip(20 * _standardised(patches), -127, 127)).astype(np.int8)
    return Followers(
        np.array(numbers, np.int32), mean_mm.round(5), step_mm, stored, _USUAL_WIDENING
    )


def with_calibrated_radii(followers: Followers, validation: Evaluation) -> Followers:
    """Widened if they cover under nine tenths of the errors on specimens that were left out."""
    errors, radii = (
        validation.errors_mm[:, followers.numbers],
        validation.radii_mm[:, followers.numbers],
    )
    known = (radii > 0) & ~np.isnan(errors)
    factor = np.quantile(errors[known] / radii[known], 0.9) if known.any() else 1
    return replace(followers, widening=round(followers.widening * max(float(factor), 1), 3))


def _standardised(cubes: Array) -> Array:
    cubes = cubes - cubes.mean(axis=(1, 2, 3), keepdims=True)
    return cubes / (cubes.std(axis=(1, 2, 3), keepdims=True) + 1e-30)
