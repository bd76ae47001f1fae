"""How much the anatomy that was found looks like the mean of the training scans.

Trees that saw few subjects can take noise for their anatomy. A coarse mean picture cannot.
"""

from dataclasses import dataclass, replace

import numpy as np

from landmark_detector.core.geometry import Grid
from landmark_detector.core.scan import Scan
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.candidate import Candidate, Context
from landmark_detector.detection.features import check_spacing
from landmark_detector.detection.stage import Stage
from landmark_detector.io.records import stored
from stratified_forest.arrays import Array, check_array

_LEAST_VOXELS = 30


@stored("thumbnail layout")
@dataclass(frozen=True, eq=False)
class ThumbnailLayout:
    """A coarse grid about the mean shape; the same in training and detection."""

    voxel_mm: float
    start_mm: Array
    """(3,) The first voxel, along the anatomy's axes."""
    size: tuple[int, int, int]

    def __post_init__(self) -> None:
        check_spacing(self.voxel_mm)
        check_array("thumbnail start", self.start_mm, (3,), (-1e5, 1e5))
        check_array("thumbnail size", np.array(self.size), (3,), (1, 200), integer=True)

    def thumbnail(self, scan: Scan, pose: Array, anatomy: Anatomy, threads: int = 1) -> Array:
        """From 0 to 1; NaN outside the scan."""
        to_pose = np.diag([*[self.voxel_mm] * 3, 1])
        to_pose[:3, 3] = self.start_mm
        values = scan.shrunk(self.voxel_mm, threads).sample(Grid(self.size, pose @ to_pose))
        low, high = anatomy.intensity.window(values)
        return np.sqrt(np.clip((values - low) / (high - low), 0, 1))


@stored("likeness")
@dataclass(frozen=True, eq=False)
class Likeness(Stage):
    """It moves no point, and ignores pins."""

    layout: ThumbnailLayout
    mean: Array
    """[k, j, i] Of the training scans' thumbnails, in hundredths."""

    def check(self, anatomy: Anatomy) -> None:
        check_array("mean thumbnail", self.mean, self.layout.size[::-1], (0, 100))

    def run(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        return [replace(own, likeness=self._correlation(context, own)) for own in candidates]

    def _correlation(self, context: Context, candidate: Candidate) -> float:
        seen = self.layout.thumbnail(context.scan, candidate.pose, context.anatomy, context.threads)
        inside = ~np.isnan(seen)
        if inside.sum() < _LEAST_VOXELS:
            return 0.0
        own, mean = (v - v.mean() for v in (seen[inside].astype(float), self.mean[inside]))
        # Not by BLAS, whose threads would go on spinning beside the next scan's.
        return float(np.sum(own * mean) / (np.sqrt(np.sum(own**2) * np.sum(mean**2)) + 1e-9))
