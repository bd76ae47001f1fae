"""Fusing the labels of atlases that have been carried onto the target's grid."""

from collections.abc import Iterable
from typing import Literal, get_args

import numpy as np

from landmark_detector.core.geometry import lattice
from landmark_detector.core.scan import Scan
from landmark_detector.segmentation.deformation import box_mean, odd_sides
from stratified_forest.arrays import Array

Fusion = Literal["patch", "weighted", "majority"]
FUSIONS: tuple[Fusion, ...] = get_args(Fusion)
_PATCH = 0.5  # times the anatomy's scale
_SEARCH = 0.08
_NORMALISING = 0.8
_POWER = 3
_NOISE = 0.02


class Ballot:
    """One target's votes. Tissues are numbered from 0, the background."""

    def __init__(self, target: Scan, scale_mm: float, tissue_count: int, fusion: Fusion) -> None:
        grid, self._fusion = target.grid, fusion
        self._patch = odd_sides(_PATCH * scale_mm, grid)
        self._wide = odd_sides(_NORMALISING * scale_mm, grid)
        self._target = self._standardised(target.voxels)
        reach = np.round(_SEARCH * scale_mm / grid.spacing_mm - 0.2).astype(int) * (
            fusion == "patch"
        )
        # At most 25 or 27 places are searched.
        stride = np.maximum(-(-reach // (2 if np.count_nonzero(reach) < 3 else 1)), 1)
        self._shifts, self._reach = lattice(-reach, reach, stride).astype(int), reach
        self._shape = (tissue_count, *target.voxels.shape)

    def votes_of(self, intensities: Array, tissues: Array) -> Array:
        """[tissue, k, j, i] One atlas's weights."""
        votes = np.zeros(self._shape, np.float32)
        borders = [(reach, reach) for reach in self._reach[::-1]]
        intensities = np.pad(self._standardised(intensities), borders, mode="edge")
        places = np.pad(tissues.astype(np.intp) * tissues.size, borders, mode="edge")
        voxels = np.arange(tissues.size).reshape(tissues.shape)
        for start in self._shifts + self._reach:
            window = tuple(map(slice, start[::-1], start[::-1] + tissues.shape))
            weights = np.ones(1, np.float32)
            if self._fusion != "majority":
                distances = box_mean((intensities[window] - self._target) ** 2, self._patch)
                weights = (distances + np.float32(_NOISE)) ** np.float32(-_POWER)
            votes.ravel()[(places[window] + voxels).ravel()] += weights.ravel()
        return votes

    def shares(self, votes: Iterable[Array]) -> Array:
        total = sum(votes, np.zeros(self._shape, np.float32))
        return total / total.sum(axis=0)

    def _standardised(self, values: Array) -> Array:
        """Over a wide window, which takes out gain and bias but keeps the tissues' contrast."""
        values = values - box_mean(values, self._wide)
        return values / np.sqrt(
            np.maximum(box_mean(values**2, self._wide), 0) + np.float32(0.03**2)
        )
