"""Smooth interpolation between scattered points."""

import numpy as np

from stratified_forest.arrays import Array


def kriging(sources_mm: Array, targets_mm: Array) -> tuple[Array, Array]:
    """Weights, (targets, sources), that interpolate as a thin plate does in 3D; and each target's
    variance, in units of distance. There is no affine part, so the sources may lie in a plane."""
    count, nugget = len(sources_mm), 1e-6 * (np.ptp(sources_mm) + 1e-9)
    system, wanted = np.ones((count + 1, count + 1)), np.ones((count + 1, len(targets_mm)))
    system[:-1, :-1] = np.linalg.norm(sources_mm[:, None] - sources_mm, axis=2)
    system[np.diag_indices(count + 1)] = [*[-nugget] * count, 0]
    wanted[:-1] = np.linalg.norm(sources_mm[:, None] - targets_mm, axis=2)
    weights = np.linalg.solve(system, wanted)
    return weights[:-1].T, np.maximum(np.sum(weights * wanted, axis=0), 0)
