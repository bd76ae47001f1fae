"""Sliding each point onto the faint mark, such as a suture, that defines it.

Local forests find a surface far better than a place on it. One small linear filter per landmark
needs few examples, and sees through the steps that voxels make in a thin sheet.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from landmark_detector.core.geometry import Grid, affine
from landmark_detector.core.scan import Scan
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.candidate import Candidate, Job
from stratified_forest import FOLDS
from stratified_forest.arrays import Array, check_array, require

# Lengths are in steps, and shapes are [k, j, i].
FILTER_SHAPE = (5, 7, 7)
_REACH, _BORDER, _BLUR = 6, 2, 2.5
_SIDE = FILTER_SHAPE[2] + 2 * (_REACH + _BORDER)
_SLAB = np.array([_SIDE, _SIDE, FILTER_SHAPE[0]])
SLIDES = np.indices((2 * _REACH + 1,) * 2).reshape(2, -1)[::-1].T - _REACH
"""(slides, 2) The places that are tried."""
_BLURRING = np.exp(-0.5 * ((np.arange(_SIDE)[:, None] - np.arange(_SIDE)) / _BLUR) ** 2)
_BLURRING = (_BLURRING / _BLURRING.sum(axis=1, keepdims=True)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Slabs:
    """Where each landmark's filter looks; the same in training and detection."""

    step_mm: float
    axes: Array
    """(landmarks, 3, 3) In the anatomy's frame. Points slide along the first two columns."""
    spreads: Array
    """(landmarks, 2) Of the errors along those, in steps."""

    def __post_init__(self) -> None:
        require(1e-6 < self.step_mm < 1e3, "a stage's spacing is out of range")
        check_array("slab axes", self.axes, (None, 3, 3), (-1.001, 1.001))
        check_array("slab spreads", self.spreads, (len(self.axes), 2), (0.1, 1e3))

    def steps_lps_mm(self, pose: Array) -> Array:
        return pose[:3, :3] @ self.axes * self.step_mm

    def details(self, scan: Scan, pose: Array, points_lps_mm: Array, threads: int = 1) -> Array:
        """[landmark, k, j, i] The slabs, less their blur. Zero where the scan does not fill one."""
        all_steps = self.steps_lps_mm(pose)
        source = scan.shrunk(self.step_mm * Anatomy.size_of(pose), threads)
        slabs = np.array(
            [
                source.sample(Grid(tuple(_SLAB), affine(steps, point - steps @ (_SLAB // 2))))
                for steps, point in zip(all_steps, points_lps_mm, strict=True)
            ]
        )
        slabs -= slabs.min(axis=(1, 2, 3), keepdims=True)
        details = (slabs - _BLURRING @ slabs @ _BLURRING.T)[..., _BORDER:-_BORDER, _BORDER:-_BORDER]
        return np.nan_to_num(details)

    def log_priors(self) -> Array:
        """(landmarks, slides)"""
        return -0.5 * np.sum((SLIDES / self.spreads[:, None]) ** 2, axis=2)


def patches_of(details: Array) -> Array:
    """(slides, weights) Of one slab, each of unit length."""
    patches = sliding_window_view(details, FILTER_SHAPE).reshape(len(SLIDES), -1)
    squares = np.einsum("sw,sw->s", patches, patches)
    # The floor keeps a flat patch's rounding errors small.
    return patches / np.sqrt(squares + 1e-4 * squares.max() + 1e-30)[:, None]


def expected_slides(log_odds: Array) -> Array:
    """(..., 2) From (..., slides)."""
    chances = np.exp(log_odds - log_odds.max(axis=-1, keepdims=True))
    return chances @ SLIDES / chances.sum(axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class MatchedFilters:
    slabs: Slabs
    filters: Array
    """(folds, landmarks, weights) Each learnt without one fold. They give log-odds."""

    def check(self, anatomy: Anatomy) -> None:
        count = len(anatomy.mean_shape_mm)
        require(len(self.slabs.axes) == count, "landmark counts differ")
        check_array(
            "filters", self.filters, (FOLDS, count, int(np.prod(FILTER_SHAPE))), (-1e4, 1e4)
        )

    def run(self, job: Job, candidates: list[Candidate]) -> list[Candidate]:
        return [self._slide(job, candidate) for candidate in candidates]

    def responses(self, job: Job, candidate: Candidate) -> Array:
        """(landmarks, slides)"""
        filters = self.filters.mean(axis=0) if job.fold is None else self.filters[job.fold]
        slabs = self.slabs.details(job.scan, candidate.pose, candidate.points_lps_mm, job.threads)
        return np.array([patches_of(slab) @ own for slab, own in zip(slabs, filters, strict=True)])

    def _slide(self, job: Job, candidate: Candidate) -> Candidate:
        slides = expected_slides(self.responses(job, candidate) + self.slabs.log_priors())
        moves = np.einsum("lab,lb->la", self.slabs.steps_lps_mm(candidate.pose)[..., :2], slides)
        return replace(candidate, points_lps_mm=candidate.points_lps_mm + moves)
