"""Sliding each point onto the faint mark, such as a suture, that defines it.

Local forests find a surface far better than a place on it. One small linear filter per landmark
needs few examples, and sees through the steps that voxels make in a thin sheet.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from landmark_detector.core.geometry import Grid, affine
from landmark_detector.core.scan import Scan
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.candidate import Candidate, Context
from landmark_detector.detection.features import check_spacing
from landmark_detector.detection.stage import Stage
from landmark_detector.io.records import stored
from stratified_forest.arrays import Array, check_array, require

# Lengths are in steps, and shapes are [k, j, i].
FILTER_SHAPE = (5, 7, 7)
_REACH, _BORDER = 6, 2
_SIDE = FILTER_SHAPE[2] + 2 * (_REACH + _BORDER)
_WINDOW = np.array([_SIDE, _SIDE, FILTER_SHAPE[0]])
SLIDES = np.indices((2 * _REACH + 1,) * 2).reshape(2, -1)[::-1].T - _REACH
"""(slides, 2) The places that are tried."""


@stored("filter windows")
@dataclass(frozen=True, eq=False)
class FilterWindows:
    """Where each landmark's filter looks; the same in training and detection."""

    step_mm: float
    axes: Array
    """(landmarks, 3, 3) Along the anatomy's axes. Points slide along the first two columns."""
    spreads: Array
    """(landmarks, 2) Of the errors along those, in steps."""
    blur: float
    """The standard deviation, in steps, of the blur that is taken off a window."""

    def __post_init__(self) -> None:
        check_spacing(self.step_mm)
        require(0.1 <= self.blur <= 100, "the blur is out of range")
        check_array("window axes", self.axes, (None, 3, 3), (-1.001, 1.001))
        check_array("window spreads", self.spreads, (len(self.axes), 2), (0.1, 1e3))

    @cached_property
    def _blurring(self) -> Array:
        taps = np.exp(-0.5 * ((np.arange(_SIDE)[:, None] - np.arange(_SIDE)) / self.blur) ** 2)
        return (taps / taps.sum(axis=1, keepdims=True)).astype(np.float32)

    def steps_lps_mm(self, pose: Array) -> Array:
        return pose[:3, :3] @ self.axes * self.step_mm

    def details(self, scan: Scan, pose: Array, points_lps_mm: Array, threads: int = 1) -> Array:
        """[landmark, k, j, i] The windows, less their blur; zero if not filled by the scan."""
        all_steps = self.steps_lps_mm(pose)
        source = scan.shrunk(self.step_mm * Anatomy.size_of(pose), threads)
        windows = np.array(
            [
                source.sample(Grid(tuple(_WINDOW), affine(steps, point - steps @ (_WINDOW // 2))))
                for steps, point in zip(all_steps, points_lps_mm, strict=True)
            ]
        )
        windows -= windows.min(axis=(1, 2, 3), keepdims=True)
        details = (windows - self._blurring @ windows @ self._blurring.T)[
            ..., _BORDER:-_BORDER, _BORDER:-_BORDER
        ]
        return np.nan_to_num(details)

    def log_priors(self) -> Array:
        """(landmarks, slides)"""
        return -0.5 * np.sum((SLIDES / self.spreads[:, None]) ** 2, axis=2)


def patches_of(details: Array) -> Array:
    """(slides, weights) Of one window, each of unit length."""
    patches = sliding_window_view(details, FILTER_SHAPE).reshape(len(SLIDES), -1)
    squares = np.einsum("sw,sw->s", patches, patches)
    # The floor keeps a flat patch's rounding errors small.
    return patches / np.sqrt(squares + 1e-4 * squares.max() + 1e-30)[:, None]


def expected_slides(log_odds: Array) -> Array:
    """(..., 2) From (..., slides)."""
    chances = np.exp(log_odds - log_odds.max(axis=-1, keepdims=True))
    return chances @ SLIDES / chances.sum(axis=-1, keepdims=True)


@stored("matched filters")
@dataclass(frozen=True, eq=False)
class MatchedFilters(Stage):
    """It ignores pins."""

    windows: FilterWindows
    filters: Array
    """(landmarks, weights) They give log-odds."""

    def check(self, anatomy: Anatomy) -> None:
        count = len(anatomy.mean_shape_mm)
        require(len(self.windows.axes) == count, "landmark counts differ")
        check_array("filters", self.filters, (count, int(np.prod(FILTER_SHAPE))), (-1e4, 1e4))

    def run(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        return [self._slide(context, candidate) for candidate in candidates]

    def responses(self, details: Array) -> Array:
        """(landmarks, slides)"""
        pairs = zip(details, self.filters, strict=True)
        return np.array([patches_of(window) @ own for window, own in pairs])

    def _slide(self, context: Context, candidate: Candidate) -> Candidate:
        details = self.windows.details(
            context.scan, candidate.pose, candidate.points_lps_mm, context.threads
        )
        slides = expected_slides(self.responses(details) + self.windows.log_priors())
        moves = np.einsum("lab,lb->la", self.windows.steps_lps_mm(candidate.pose)[..., :2], slides)
        return replace(candidate, points_lps_mm=candidate.points_lps_mm + moves)
