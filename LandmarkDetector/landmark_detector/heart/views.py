"""A scan resampled along a heart's standard planes."""

from collections.abc import Iterable

import numpy as np
import SimpleITK as sitk

from landmark_detector.core.geometry import Grid, affine
from landmark_detector.core.landmark import Landmark
from landmark_detector.core.scan import Scan, to_image
from landmark_detector.heart.planes import Heart
from landmark_detector.io.statuses import stamped

_FIELD, _DEPTH = 3.0, 1.6  # of the heart's length


def heart_views(scan: Scan, landmarks: Iterable[Landmark]) -> dict[str, sitk.Image]:
    """For each standard plane, a volume in the scan's space whose middle slice is that plane."""
    heart = Heart.of(landmarks)
    spacing_mm = np.array([1, 1, 2]) * scan.grid.spacing_mm.min()
    length_mm = np.linalg.norm(heart.base - heart.apex)
    half = np.ceil(length_mm * np.array([_FIELD, _FIELD, _DEPTH]) / spacing_mm / 2).astype(int)
    to_plane = affine(np.diag(spacing_mm), -half * spacing_mm)
    grids = {
        name: Grid(tuple((2 * half + 1).tolist()), plane @ to_plane)
        for name, plane in heart.planes().items()
    }
    return {
        name: stamped(to_image(scan.sample_filled(grid), grid), heart.status)
        for name, grid in grids.items()
    }
