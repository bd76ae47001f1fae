"""What a result keeps of the forests' answers, from which maps are made on demand."""

from dataclasses import dataclass

import numpy as np

from landmark_detector.geometry import Grid
from landmark_detector.scan import Scan
from stratified_forest import hough_map
from stratified_forest.arrays import Array


@dataclass(frozen=True, eq=False)
class HoughEvidence:
    """Votes and the surface map, on the coarse grid of the forest that gave them."""

    grid: Grid
    bandwidth: Array
    votes: list[Array]
    surface: Array

    @classmethod
    def none(cls, landmarks: int) -> "HoughEvidence":
        votes = [np.zeros((0, 4))] * landmarks
        return cls(Grid((1, 1, 1), np.eye(4)), np.ones(3), votes, np.zeros((1, 1, 1)))

    def landmark_map(self, landmark: int, grid: Grid) -> Array:
        """The Hough map, scaled to a peak of 1."""
        coarse = hough_map(self.votes[landmark], self.bandwidth, self.grid.size)
        return self._carried(coarse / max(float(coarse.max()), 1e-30), grid)

    def surface_map(self, grid: Grid) -> Array:
        return self._carried(self.surface, grid)

    def _carried(self, volume: Array, grid: Grid) -> Array:
        return np.nan_to_num(Scan(volume, self.grid.index_to_lps).sample(grid), copy=False)
