"""A scan apart from its header's last digits and from where its field of view ends.

Trees compare bytes with thresholds, so the least shift of a grid flips some comparisons. That moves
the next stage's grid further, and within three stages a rounding error is as large as the scatter
between any two runs. So the stages get a geometry that such trifles cannot reach.
"""

import numpy as np

from landmark_detector.core.geometry import affine, axis_lengths, nearest_orthonormal
from landmark_detector.core.scan import Scan
from landmark_detector.detection.pose_models import PoseModel
from stratified_forest.arrays import Array

# Steps per unit. They are primes, so that the round numbers of real headers lie on no boundary.
_SPACING_STEPS, _SHEAR_STEPS, _TURN_STEPS = 997, 199, 31
_TIE_BREAKING_STEPS = (-7, -3, 2, 5)


def standardised(scan: Scan, pose_model: PoseModel) -> tuple[Scan, Array]:
    """The same voxels on a rounded grid about their brightest one, and its map to LPS."""
    linear = scan.grid.index_to_lps[:3, :3]
    lengths = axis_lengths(linear)
    shear = np.linalg.cholesky((linear / lengths).T @ (linear / lengths)).T
    turn = linear / lengths @ np.linalg.inv(shear)
    if pose_model.has_own_axes:
        turn = np.diag([1, 1, np.sign(np.linalg.det(turn))])
    turn = nearest_orthonormal(_rounded(turn, _TURN_STEPS))
    shear = np.triu(_rounded(shear, _SHEAR_STEPS), 1) + np.diag(
        np.maximum(_rounded(shear.diagonal(), _SHEAR_STEPS), 1 / _SHEAR_STEPS)
    )
    linear = turn @ shear * np.exp(_rounded(np.log(lengths), _SPACING_STEPS))
    anchor = _brightest_voxel(scan.voxels)
    own = Scan(scan.voxels, affine(linear, -linear @ anchor), anchor=anchor)
    own.rim_indices = scan.rim_indices
    return own, scan.grid.index_to_lps @ own.grid.lps_to_index


def _rounded(values: Array, steps: int) -> Array:
    return np.round(values * steps) / steps + 0


def _brightest_voxel(voxels: Array) -> Array:
    """(i, j, k) Where values are clipped, their neighbours decide."""
    peaks, flat = voxels.max(axis=(1, 2)), voxels.reshape(-1)
    area = voxels[0].size
    ties = np.concatenate(
        [
            k * area + np.flatnonzero(voxels[k] == peaks[k])
            for k in np.flatnonzero(peaks == peaks.max())
        ]
    )
    around = np.zeros(len(ties))
    for step in np.outer((1, voxels.shape[2]), _TIE_BREAKING_STEPS).ravel():
        around += flat.take(ties + step, mode="clip")
    return np.array(np.unravel_index(ties[around.argmax()], voxels.shape)[::-1])
