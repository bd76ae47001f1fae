"""Averaging the training scans into one coarse picture of the anatomy."""

from dataclasses import dataclass

import numpy as np

from landmark_detector.detection.stages.likeness import Likeness, ThumbnailLayout
from landmark_detector.training.cascade import AugmentedScan, Cascade, Trained
from landmark_detector.training.stage import GridSettings
from stratified_forest.arrays import Array

_COPIES = 2  # the second is mirrored, if the anatomy is symmetric


@dataclass(frozen=True)
class LikenessSettings(GridSettings):
    title = "Likeness"
    detail: float = 7
    border: float = 0.3
    """Around the mean shape, in the anatomy's scale."""

    def train(self, cascade: Cascade) -> Trained:
        anatomy = cascade.anatomy
        voxel_mm = anatomy.scale_mm / self.detail
        border_mm = anatomy.scale_mm * self.border * anatomy.pose_model.extent
        lengths_mm = np.ptp(anatomy.mean_shape_mm, axis=0) + 2 * border_mm
        i, j, k = (lengths_mm // voxel_mm + 1).astype(int).tolist()
        layout = ThumbnailLayout(voxel_mm, anatomy.mean_shape_mm.min(axis=0) - border_mm, (i, j, k))

        def look(augmented: AugmentedScan) -> tuple[Array, int]:
            scan = augmented.example.scan
            return layout.thumbnail(scan, augmented.true_pose, anatomy), augmented.fold

        looks = cascade.visit("averaging", look, _COPIES, moved=False)
        thumbnails, folds = map(np.array, zip(*looks, strict=True))

        def without(fold: int | None) -> Likeness:
            own = np.ma.masked_invalid(thumbnails[folds != fold])
            mean = own.mean(axis=0).filled(own.mean())
            return Likeness(layout, np.round(100 * mean).astype(np.uint8))

        return Trained.of(without)
