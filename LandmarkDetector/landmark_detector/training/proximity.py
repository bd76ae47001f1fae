"""The forest paper's proximity analysis: which scans does the forest treat alike?"""

from collections.abc import Sequence

import numpy as np

from landmark_detector.detection.evidence import Evidence, HoughEvidence
from stratified_forest.arrays import Array

_NEIGHBOURS = 10


def leaf_signature(evidence: Evidence | None) -> Array | None:
    """Per leaf, the root of the share of a scan's voters that reached it; None without a forest."""
    if not isinstance(evidence, HoughEvidence):
        return None
    weights = evidence.leaf_weights
    return np.sqrt(weights / max(float(weights.sum()), 1e-30)).astype(np.float16)


def laplacian_eigenmap(signatures: Sequence[Array]) -> Array:
    """(scans, 2) Scans that share many leaves lie close. It needs three scans."""
    leaves = np.array(signatures, np.float32)
    proximity = leaves @ leaves.T
    np.fill_diagonal(proximity, 0)
    nearest = proximity >= np.sort(proximity, axis=1)[:, [-min(_NEIGHBOURS, len(leaves))]]
    # A trace of every link keeps the graph in one piece.
    adjacency = proximity * np.maximum(nearest | nearest.T, 0.01) + 1e-9
    scale = adjacency.sum(axis=1) ** -0.5
    _, vectors = np.linalg.eigh(scale[:, None] * adjacency * scale)
    return scale[:, None] * vectors[:, [-2, -3]]
