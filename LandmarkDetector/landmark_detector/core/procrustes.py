"""Generalised Procrustes analysis of (cases, landmarks, 3) points, which are NaN where absent."""

from dataclasses import dataclass

import numpy as np

from stratified_forest.arrays import Array

LEAST_CASES = 5
_LEAST_POINTS = 3
_MOST_ROUNDS = 30
_NO_DIFFERENCE = 1e-6  # of the centroid size
_OUTLYING_DEVIATIONS = 3.5  # Iglewicz and Hoaglin's bound on the modified z-score
_DEVIATIONS_PER_MAD = 1.4826
_OUTLYING_RATIO = 1.5  # to the median distance, since the MAD of a few cases may be next to 0


@dataclass(frozen=True, eq=False)
class ShapeSpace:
    cases: Array
    """The numbers of the cases that have enough points."""
    scores: Array
    """(cases, 2) On the first two principal components."""
    shares: Array
    """(2,) Of the shape variance."""
    distances: Array
    """(cases,) Procrustes distances from the median shape."""

    @property
    def is_outlier(self) -> Array:
        median = np.median(self.distances)
        deviation = _DEVIATIONS_PER_MAD * np.median(np.abs(self.distances - median))
        bounds = (median + _OUTLYING_DEVIATIONS * deviation, _OUTLYING_RATIO * median)
        return self.distances > max(*bounds, _NO_DIFFERENCE)


@dataclass(frozen=True)
class ShapeAgreement:
    cases: int
    variance_ratio: float
    distance_correlation: float | None
    """Pearson's, over all pairs of cases. None if either side's distances are all equal."""


def superimposed(points: Array) -> Array:
    """Each case moved, turned and sized onto the mean shape, whose centroid size is 1.

    A case with absent points takes the size of the same points of the mean. None is mirrored.
    """
    is_there = ~np.isnan(points[..., :1])
    mean = points[is_there.sum(axis=(1, 2)).argmax()]
    for _ in range(_MOST_ROUNDS):
        shared = is_there & ~np.isnan(mean[:, :1])
        own, target = points - _centres(points, shared), mean - _centres(mean, shared)
        a, b = np.where(shared, own, 0), np.where(shared, target, 0)
        left, _, right = np.linalg.svd(a.mT @ b)
        left[..., -1] *= np.sign(np.linalg.det(left @ right))[:, None]
        sizes = _sizes(b) / np.maximum(_sizes(a), np.finfo(np.float32).tiny)
        aligned = sizes * own @ left @ right + _centres(mean, shared)
        previous, mean = mean, np.nanmean(aligned, axis=0)
        centre = mean.mean(axis=0)
        size = np.linalg.norm(mean - centre)
        mean = (mean - centre) / size
        if np.linalg.norm(mean - previous) < _NO_DIFFERENCE**2:
            break
    return (aligned - centre) / size


def shape_space(points: Array) -> ShapeSpace | None:
    """None with too few cases. An absent point is put at its mean, and adds no distance."""
    cases, landmarks = _usable(points)
    if len(cases) < LEAST_CASES:
        return None
    aligned = superimposed(points[cases][:, landmarks])
    residuals = _residuals(aligned)
    left, singular, _ = np.linalg.svd(residuals, full_matrices=False)
    scores = left[:, :2] * singular[:2]
    scores *= np.where(scores.max(axis=0) < -scores.min(axis=0), -1, 1)  # SVD leaves signs open.
    squares = np.sum((aligned - np.nanmedian(aligned, axis=0)) ** 2, axis=2)
    distances = np.sqrt(np.nanmean(squares, axis=1) * len(landmarks))
    shares = singular[:2] ** 2 / max(np.sum(singular**2), _NO_DIFFERENCE**2)
    return ShapeSpace(cases, scores, shares, distances)


def shape_agreement(points: Array, reference: Array) -> ShapeAgreement | None:
    """Over the points that both have. None with too few cases, or if the reference is one shape."""
    lacking = np.isnan(points + reference)
    cases, landmarks = _usable(points + reference)
    if len(cases) < LEAST_CASES:
        return None
    ours, theirs = (
        _residuals(superimposed(np.where(lacking, np.nan, side)[cases][:, landmarks]))
        for side in (points, reference)
    )
    if np.abs(theirs).max() < _NO_DIFFERENCE:
        return None
    distances = np.array([_pairwise_distances(ours), _pairwise_distances(theirs)])
    do_vary = np.ptp(distances, axis=1).min() > _NO_DIFFERENCE
    return ShapeAgreement(
        len(cases),
        float(np.sum(ours**2) / np.sum(theirs**2)),
        float(np.corrcoef(distances)[0, 1]) if do_vary else None,
    )


def _usable(points: Array) -> tuple[Array, Array]:
    """The cases that have at least half of the landmarks in use, and the landmarks of those."""
    is_there = ~np.isnan(points[..., :1])
    least = max(_LEAST_POINTS, is_there.any(axis=0).sum() / 2)
    sizes = _sizes(np.where(is_there, points - _centres(points, is_there), 0)).ravel()
    cases = np.flatnonzero((is_there.sum(axis=(1, 2)) >= least) & (sizes > _NO_DIFFERENCE))
    return cases, np.flatnonzero(is_there[cases].any(axis=0))


def _centres(points: Array, chosen: Array) -> Array:
    totals = np.where(chosen, points, 0).sum(axis=1, keepdims=True)
    return totals / np.maximum(chosen.sum(axis=1, keepdims=True), 1)


def _sizes(centred: Array) -> Array:
    return np.linalg.norm(centred, axis=(1, 2), keepdims=True)


def _residuals(aligned: Array) -> Array:
    return np.nan_to_num(aligned - np.nanmean(aligned, axis=0)).reshape(len(aligned), -1)


def _pairwise_distances(rows: Array) -> Array:
    from scipy.spatial.distance import pdist

    return np.asarray(pdist(rows))
