"""Mirroring the scans of a symmetric anatomy, which doubles what there is to learn from."""

from dataclasses import dataclass, replace

import numpy as np

from landmark_detector.core.geometry import affine, transform
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.training.examples import Example
from stratified_forest.arrays import Array

_MOST_ASYMMETRY = 0.12  # of the anatomy's scale
_LEAST_PAIRED = 0.9
_LEAST_PAIRS = 2  # one pair is symmetric in any anatomy


@dataclass(frozen=True, eq=False)
class Symmetry:
    reflection: Array
    """(4, 4) In the anatomy's frame."""
    partners: Array
    """(landmarks,) The landmark that each becomes; itself on the midline, -1 for none."""

    def mirror(self, example: Example, anatomy: Anatomy) -> Example:
        pose = anatomy.true_pose(example.points_lps_mm, example.scan)
        reflection = pose @ self.reflection @ np.linalg.inv(pose)
        scan = example.scan.moved(reflection)
        points = transform(reflection, example.points_lps_mm)[self.partners]
        points[self.partners < 0] = np.nan
        return replace(example, scan=scan, points_lps_mm=points)


def find_symmetry(anatomy: Anatomy) -> Symmetry | None:
    """The plane, if any, across which the mean shape's landmarks pair up."""
    shape = anatomy.mean_shape_mm
    if anatomy.pose_model.has_slices:
        return None
    # A plane of symmetry is about square to a principal axis; its pairs then say just how it lies.
    own = np.arange(len(shape))
    for normal in np.linalg.eigh(shape.T @ shape)[1].T:
        for _ in range(3):
            reflection = np.eye(3) - 2 * np.outer(normal, normal)
            gaps = np.linalg.norm((shape @ reflection)[:, None] - shape, axis=2)
            partners = gaps.argmin(axis=1)
            paired = (partners[partners] == own) & (
                gaps.min(axis=1) < _MOST_ASYMMETRY * anatomy.scale_mm
            )
            normal = np.linalg.svd((shape - shape[partners]) * paired[:, None])[2][0]
        if (
            paired.mean() >= _LEAST_PAIRED
            and np.sum(paired & (partners != own)) >= 2 * _LEAST_PAIRS
        ):
            return Symmetry(affine(reflection), np.where(paired, partners, -1))
    return None
