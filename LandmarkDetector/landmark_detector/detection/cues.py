"""The cues to each point's error and absence. Each grows as the point becomes less trustworthy."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from landmark_detector.core.geometry import lattice
from landmark_detector.core.scan import Scan
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.candidate import SUPPORT_FLOOR, Candidate
from stratified_forest import resample
from stratified_forest.arrays import Array

_BLANK_SIDE = 8
_CONTRAST_OFFSETS = 1.5 * lattice(np.full(3, -2), np.full(3, 2), np.ones(3, int))  # steps
_LEAST_CONTRAST = 0.05  # of the median over the landmarks
_EDGE_REACH = 0.2  # of the anatomy's scale; about how far the shape alone misplaces a point
_CUBE = lattice(np.full(3, -3), np.full(3, 3), np.ones(3, int)) / 3
_BALL = _CUBE[np.linalg.norm(_CUBE, axis=1) <= 1]
_RIM_REACH = 0.4  # of the anatomy's scale
_RIM_STEPS = (10, 60)  # above twice the median: near pinholes in training meshes; near cuts
_OPEN_END = 0.15  # of the largest cross-section; a body that ends by itself tapers to less


class Surroundings:
    """What the cues are read from."""

    def __init__(self, candidate: Candidate, scan: Scan, anatomy: Anatomy, step_mm: float) -> None:
        self.candidate, self.scan, self.anatomy, self.step_mm = candidate, scan, anatomy, step_mm
        self.points = candidate.points_lps_mm
        self.earlier = candidate.history[0] if candidate.history else self.points
        self.first = candidate.history[-1] if candidate.history else self.points

    def cues(self, names: Sequence[str]) -> Array:
        """(landmarks, cues)"""
        return np.column_stack([CUES[name](self) for name in names])

    @cached_property
    def expected(self) -> Array:
        """Where the mean shape puts each point, once it is fitted to the better supported half."""
        anatomy, support = self.anatomy, self.candidate.support
        if len(support) >= 8:
            better = np.where((support >= np.median(support))[:, None], self.points, np.nan)
            return anatomy.place(anatomy.fit_pose(better, self.candidate.pose))
        return anatomy.place(self.candidate.pose)

    def log_steps_to(self, places_lps_mm: Array) -> Array:
        return np.log(np.linalg.norm(self.points - places_lps_mm, axis=1) / self.step_mm + 1)

    def lost_contrast(self, places_lps_mm: Array) -> Array:
        """Blanking takes a landmark's contrast away. Masking its background does not."""
        around = places_lps_mm[:, None] + _CONTRAST_OFFSETS * self.step_mm
        spreads = self.scan.values_at(around).std(axis=1, dtype=float)
        return -np.log(np.clip(spreads / (np.median(spreads) + 1e-30), _LEAST_CONTRAST, 0.3) / 0.3)

    def missing_surface(self, places_lps_mm: Array, reach: float) -> Array:
        """For a mesh: how little of it lies within this share of the scale, beside the others."""
        around = places_lps_mm[:, None] + _BALL * reach * self.anatomy.scale_mm
        areas = self.scan.values_at(around).mean(axis=1, dtype=float)
        return -np.log(np.clip(areas / (2 * np.median(areas) + 1e-30), 0.01, 1))

    def near_a_rim(self) -> Array:
        """For a mesh: 1 if a long rim runs near the point, as it does where a part was cut away."""
        to_steps = self.scan.grid.spacing_mm / self.step_mm
        cells = np.unique(np.round(self.scan.rim_indices * to_steps), axis=0)
        reach = _RIM_REACH * self.anatomy.scale_mm / self.step_mm
        near = [
            np.sum(np.linalg.norm(cells - point, axis=1) < reach)
            for point in self.scan.grid.to_index(self.points) * to_steps
        ]
        # A surface that is open everywhere tells of no cut.
        return np.interp(near - 2 * np.median(near), _RIM_STEPS, (0, 1))

    def past_an_edge(self, places_lps_mm: Array) -> Array:
        """0 well inside, 1 where the scan or its content is cut off, and more beyond that."""
        bounds, openness = self._ends
        gaps = (self.scan.grid.to_index(places_lps_mm)[:, None] - bounds) * [[1], [-1]]
        depths = gaps * self.scan.grid.spacing_mm / (_EDGE_REACH * self.anatomy.scale_mm)
        return (np.clip(1 - depths, 0, 2.5) * openness).max(axis=(1, 2))

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        """[side, axis] Where the content ends, and how surely it is cut off there, from 0 to 1."""
        scan = self.scan
        steps = np.maximum(np.round(2 * self.step_mm / scan.grid.spacing_mm), 1).astype(int)
        coarse = scan.voxels[tuple(slice(None, None, step) for step in steps[::-1])]
        is_filled = coarse > coarse.min()
        bounds, openness = np.zeros((2, 3)), np.zeros((2, 3))
        for axis in range(3):
            areas = is_filled.sum(axis=tuple({0, 1, 2} - {2 - axis}))
            if areas.any() and not (self.anatomy.pose_model.has_slices and axis == scan.slice_axis):
                ends = np.flatnonzero(areas)[[0, -1]]
                bounds[:, axis] = (ends + np.array([-0.5, 0.5])) * steps[axis]
                openness[:, axis] = np.minimum(areas[ends] / (_OPEN_END * areas.max()), 1)
        return np.clip(bounds, -0.5, np.array(scan.grid.size) - 0.5), openness

    @cached_property
    def blanks(self) -> Array:
        return self.blanks_about(self.points)

    def blanks_about(self, places_lps_mm: Array) -> Array:
        """[point, k, j, i] Which voxels about each place are outside, or equal their neighbours."""
        scan = self.scan
        steps = np.maximum(np.round(self.step_mm / scan.grid.spacing_mm), 1)
        steps[scan.slice_axis] *= not scan.is_flat
        to_index, cubes = np.diag([*steps, 1.0]), []
        for centre in np.round(scan.grid.to_index(places_lps_mm)):
            to_index[:3, 3] = centre - steps * (_BLANK_SIDE // 2 - 1)
            cubes.append(resample(scan.voxels, to_index, (_BLANK_SIDE,) * 3, nearest=True))
        values = np.array(cubes)
        own = values[:, :-1, :-1, :-1]
        neighbours = (values[:, 1:, :-1, :-1], values[:, :-1, 1:, :-1], values[:, :-1, :-1, 1:])
        equals = np.sum([own == other for other in neighbours], axis=0)
        return np.isnan(own) | (equals >= 2 + scan.is_flat)

    def blanker_than_the_rest(self) -> Array:
        """A hole takes one landmark's surroundings, and a mask takes every landmark's."""
        shares = self.blanks.mean(axis=(1, 2, 3))
        return np.maximum(shares - np.median(shares), 0)

    def past_the_stack(self) -> Array:
        shortfall_mm = self.candidate.shortfall_mm
        if shortfall_mm is None:
            return np.zeros(len(self.points))
        return np.clip(shortfall_mm / (_EDGE_REACH * self.anatomy.scale_mm) + 1, 0, 6)


CUES: dict[str, Callable[[Surroundings], Array]] = {
    "weakness": lambda at: -np.log(np.maximum(at.candidate.support, SUPPORT_FLOOR)),
    "disagreement": lambda at: at.log_steps_to(at.earlier),
    "travel": lambda at: at.log_steps_to(at.first),
    "misfit": lambda at: at.log_steps_to(at.expected),
    "spread": lambda at: np.log(at.candidate.spread_mm / at.step_mm + np.ones(len(at.points))),
    "lost contrast": lambda at: at.lost_contrast(at.points),
    "lost contrast at its first place": lambda at: at.lost_contrast(at.first),
    "hole": Surroundings.blanker_than_the_rest,
    "edge": lambda at: at.past_an_edge(at.points),
    "edge at its expected place": lambda at: at.past_an_edge(at.expected),
    "past the stack": Surroundings.past_the_stack,
    "missing surface": lambda at: at.missing_surface(at.expected, 0.12),
    "missing surface, farther": lambda at: at.missing_surface(at.expected, 0.2),
    "missing surface at the point": lambda at: at.missing_surface(at.points, 0.06),
    "open rim": Surroundings.near_a_rim,
    # Models from format 1 judge absence by these three.
    "blank at the point": lambda at: at.blanks[:, 2:-2, 2:-2, 2:-2].mean(axis=(1, 2, 3)),
    "blank around it": lambda at: at.blanks.mean(axis=(1, 2, 3)),
    "blank at its earlier place": lambda at: at.blanks_about(at.earlier).mean(axis=(1, 2, 3)),
}
"""By the names that models store."""
