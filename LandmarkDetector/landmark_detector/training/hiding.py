"""Blanking or cutting off part of a training scan, so that the model learns what absence is."""

from dataclasses import replace

import numpy as np

from landmark_detector.core.geometry import affine
from landmark_detector.core.scan import Scan
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.training.examples import Example
from stratified_forest.arrays import Array

_LEAST_SIDE = 4


def hide_part(
    example: Example, anatomy: Anatomy, rng: np.random.Generator, deepest: float = 0.5
) -> Example:
    """Hide a box about a landmark, or one end of the scan. Most landmarks stay in view.

    A cut reaches at most `deepest` times the anatomy's scale past the outermost landmark.
    """
    grid = example.scan.grid
    indices = grid.to_index(example.points_lps_mm)
    known = indices[~np.isnan(indices[:, 0])]
    size, reach = np.array(grid.size), anatomy.scale_mm / grid.spacing_mm
    axis, upwards, is_box = int(rng.integers(3)), rng.random() < 0.5, rng.random() < 0.3
    if anatomy.pose_model.is_flat:
        axis = int(rng.choice(np.flatnonzero(size > 1)))
    elif anatomy.pose_model.has_slices and rng.random() < 0.5:
        axis = example.scan.slice_axis  # where stacks mostly fall short
    if is_box:
        centre = rng.choice(known) + rng.normal(0, 0.05, 3) * reach
        half = np.maximum(rng.uniform(0.12, 0.45) * reach, 1)
        low, high = centre - half, centre + half + 1
    else:
        depth = rng.uniform(-0.25, deepest) * reach[axis]
        if anatomy.pose_model.has_slices and axis == example.scan.slice_axis:
            # A stack that merely ends at a landmark is a usual one.
            depth = max(depth, 1.6)
        low, high = np.zeros(3), size.astype(float)
        if upwards:
            low[axis] = known[:, axis].max() - depth + 0.5
        else:
            high[axis] = known[:, axis].min() + depth + 0.5
    low, high = (np.clip(np.round(corner), 0, size).astype(int) for corner in (low, high))
    hidden = np.all(
        (indices > low - 0.5 - (low == 0)) & (indices < high - 0.5 + (high == size)), axis=1
    )
    if hidden.sum() > max(len(known) // 2, 1) or np.any(high <= low):
        return example

    if is_box or rng.random() < 0.6 or size[axis] - (high - low)[axis] < _LEAST_SIDE:
        voxels = example.scan.voxels.copy()
        voxels[_slices(low, high)] = voxels.min()
        tissues = example.tissues
        if tissues is not None:
            tissues = tissues.copy()
            tissues[_slices(low, high)] = 0
        return replace(
            example, scan=Scan(voxels, grid.index_to_lps), tissues=tissues, hidden=hidden
        )

    first, end = np.zeros(3, int), size.copy()
    first[axis], end[axis] = (0, low[axis]) if upwards else (high[axis], size[axis])
    kept = _slices(first, end)
    scan = Scan(example.scan.voxels[kept], grid.index_to_lps @ affine(np.eye(3), first))
    tissues = None if example.tissues is None else example.tissues[kept]
    return replace(example, scan=scan, tissues=tissues, hidden=hidden)


def _slices(low: Array, high: Array) -> tuple[slice, ...]:
    return tuple(map(slice, low, high))[::-1]
