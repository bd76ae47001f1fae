"""Whether a scan's slices are in order. Each may look right while the anatomy is scrambled."""

from dataclasses import dataclass, replace

import numpy as np

from landmark_detector.core.scan import Scan
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.candidate import Candidate, Context
from landmark_detector.detection.stage import Stage
from landmark_detector.io.records import stored
from pictorial_structures.graph import spanning_tree
from stratified_forest.arrays import Array, require

_SHUFFLED = "its slices seem to be out of order, as when they are sorted by their files' names"
_STACK_SIDE, _VOLUME_SIDE = 40, 16  # values across a slice
_LEAST_SLICES, _MOST_SLICES = 4, 80
# Sorting by name parts neighbours by eleven. Alike slices farther apart are just alike.
_MOST_APART = 12


def disorder(scan: Scan, anatomy: Anatomy) -> float:
    """The path from each slice to the next, in lengths of the shortest tree that joins them all.

    It is 1 if every slice is most like its neighbours. A volume may be scrambled along any axis.
    """
    if not anatomy.pose_model.has_slices:
        return max(_path_over_tree(_thinned(scan.voxels, axis)) for axis in range(3))
    slices = np.moveaxis(scan.voxels, 2 - scan.slice_axis, 0)
    flat = Scan(slices, np.diag([1, 1, 1e9, 1]))
    coarse = flat.shrunk(max(slices.shape[1:]) / _STACK_SIDE).voxels.reshape(len(slices), -1)
    looks = np.sqrt(coarse[np.ptp(coarse, axis=1) > 0] - coarse.min(), dtype=float)
    # Slices that are acquired one by one differ in brightness.
    looks -= looks.mean(axis=1, keepdims=True)
    return _path_over_tree(looks / (np.linalg.norm(looks, axis=1, keepdims=True) + 1e-30))


def _thinned(voxels: Array, axis: int) -> Array:
    """(slices, values) A sample of each of the middle slices along an axis."""
    slices = np.moveaxis(voxels, axis, 0)
    first = max(len(slices) - _MOST_SLICES, 0) // 2
    rows, columns = (-(-length // _VOLUME_SIDE) for length in slices.shape[1:])
    own = slices[first : first + _MOST_SLICES, ::rows, ::columns]
    return own.reshape(len(own), -1).astype(float)


def _path_over_tree(looks: Array) -> float:
    if len(looks) < _LEAST_SLICES:
        return 1.0
    looks = looks - looks.mean(axis=0)
    # Not by BLAS, whose threads would go on spinning beside the next scan's.
    products = np.einsum("av,bv->ab", looks, looks)
    gaps = np.sqrt(np.maximum(products.diagonal() + products.diagonal()[:, None] - 2 * products, 0))
    numbers = np.arange(len(looks))
    gaps[abs(numbers - numbers[:, None]) > _MOST_APART] = np.inf
    return float(gaps.diagonal(1).sum() / (sum(gaps[edge] for edge in spanning_tree(gaps)) + 1e-30))


@stored("slice order")
@dataclass(frozen=True)
class SliceOrder(Stage):
    """It moves no point, and ignores pins."""

    most_disorder: float

    def check(self, anatomy: Anatomy) -> None:
        require(self.most_disorder >= 1, "the disorder of slices is out of range")

    def run(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        if disorder(context.scan, context.anatomy) <= self.most_disorder:
            return candidates
        return [replace(own, objection=_SHUFFLED) for own in candidates]
