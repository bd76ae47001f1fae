"""Smoothing labels under a Potts model, by alpha-expansion with SciPy's maximum flow."""

import numpy as np
import scipy

from landmark_detector.core.scan import Scan
from stratified_forest.arrays import Array

_LEAST_SHARE = 0.01
_UNITS = 100  # SciPy's capacities are whole numbers


def smooth_labels(shares: Array, target: Scan) -> Array:
    """From each tissue's share of the votes. Borders are cheaper where the image has an edge."""
    costs = np.round(-_UNITS * np.log(shares + _LEAST_SHARE)).astype(np.int32)
    costs = costs.reshape(len(shares), -1)
    ends, weights = _edges(target)
    labels = shares.argmax(axis=0)
    for tissue in range(len(shares)):
        is_near = scipy.ndimage.binary_dilation(shares[tissue] > _LEAST_SHARE)
        expand(labels.ravel(), tissue, (is_near & (labels != tissue)).ravel(), costs, ends, weights)
    return labels


def _edges(target: Scan) -> tuple[Array, Array]:
    """(2, edges) Neighbouring voxels, and what it costs to label them differently."""
    voxels, spacing = target.voxels, target.grid.spacing_mm
    numbers = np.arange(voxels.size, dtype=np.int32).reshape(voxels.shape)
    ends, weights = [], []
    for axis, spacing_mm in enumerate(spacing[::-1]):
        along = np.moveaxis(numbers, axis, 0)
        ends.append(np.array([along[:-1].ravel(), along[1:].ravel()]))
        squares = np.diff(voxels.ravel()[ends[-1]], axis=0)[0] ** 2
        likeness = np.exp(-squares / (2 * squares.sum() / max(len(squares), 1) + 1e-12))
        weights.append(spacing.min() / spacing_mm * (0.3 + 0.7 * likeness))
    return np.hstack(ends), np.round(_UNITS * np.concatenate(weights)).astype(np.int32)


def expand(
    labels: Array, alpha: int, free: Array, costs: Array, ends: Array, weights: Array
) -> None:
    """Give `alpha` to those of the free voxels for which that lowers the energy most."""
    nodes = np.flatnonzero(free)
    if not (count := len(nodes)):
        return
    touching = free[ends[0]] | free[ends[1]]
    ends, weights = ends[:, touching], weights[touching]
    kept = labels[ends]
    moved = np.where(free[ends], alpha, kept)
    # An edge's cost if neither end moves, only the second, only the first, or both.
    neither, second, first, both = (
        weights * (a != b) for a in (kept[0], moved[0]) for b in (kept[1], moved[1])
    )
    node_of = np.full(len(labels), count)
    node_of[nodes] = np.arange(count)
    a, b = node_of[ends]
    gains = costs[alpha, nodes] - costs[labels[nodes], nodes]
    for node, change in ((a, first - neither), (b, both - first)):
        gains += np.bincount(node, change, count + 1)[:count].astype(np.int32)
    inner, source, sink = (a < count) & (b < count), count, count + 1
    tails = np.concatenate([a[inner], np.where(gains > 0, source, node_of[nodes])])
    heads = np.concatenate([b[inner], np.where(gains > 0, node_of[nodes], sink)])
    capacities = np.concatenate([(second + first - neither - both)[inner], np.abs(gains)])
    places = tails.astype(np.int32), heads.astype(np.int32)
    graph = scipy.sparse.csr_array((capacities.astype(np.int32), places), (count + 2, count + 2))
    spare = (graph - scipy.sparse.csgraph.maximum_flow(graph, source, sink).flow) > 0
    # What can still reach the sink moves; ties stay as they are.
    movers = scipy.sparse.csgraph.breadth_first_order(spare.T, sink, return_predecessors=False)[1:]
    labels[nodes[movers]] = alpha
