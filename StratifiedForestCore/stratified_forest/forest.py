"""A trained Hough forest, as plain arrays."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stratified_forest import _core
from stratified_forest.arrays import Array, Size, check_array, require
from stratified_forest.trees import FOLDS, Trees

_MAX_PATCH_SIDE = 31


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees whose leaves vote."""

    trees: Trees
    offsets: Array
    """(leaves, landmarks, 3) Mean offset from a voter to each landmark, in the forest's units."""
    spreads: Array
    """(leaves, landmarks) Mean squared miss of that offset; 0 where the leaf casts no vote."""
    surface_shares: Array
    """(leaves,) Share of the leaf's samples that lay on the surface."""
    patches: Array
    """(leaves, bytes) The medoid surface patch, [k, j, i], low bit first."""
    poses: Array
    """(leaves, columns) Mean rotation columns and size."""
    patch_size: Size

    def __post_init__(self) -> None:
        check_array("patch size", np.array(self.patch_size), (3,), (0, _MAX_PATCH_SIDE), True)
        require(len(self.trees) <= _core.MAX_TREES, "there are too many trees")
        leaves = self.trees.leaf_count
        check_array("leaf offsets", self.offsets, (leaves, None, 3), (-65504, 65504))
        require(self.landmark_count > 0, "the leaves vote for no landmark")
        check_array("leaf spreads", self.spreads, (leaves, self.landmark_count), (0, 65504))
        check_array("leaf surface shares", self.surface_shares, (leaves,), (0, 1))
        patch_bytes = (int(np.prod(self.patch_size)) + 7) // 8
        check_array("leaf patches", self.patches, (leaves, patch_bytes), (0, 255), integer=True)
        check_array("leaf poses", self.poses, (leaves, None), (-100, 100))

    @property
    def landmark_count(self) -> int:
        return int(self.offsets.shape[1])

    def without_fold(self, fold: int | None) -> "Forest":
        """The trees that never saw this fold's subjects; all of them for None."""
        if fold is None:
            return self
        return replace(self, trees=self.trees.only(slice(fold, None, FOLDS)))

    @cached_property
    def native(self) -> _core.Forest:
        return _core.Forest(self.trees.native, self)
