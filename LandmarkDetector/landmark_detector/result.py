"""What detection gives."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from landmark_detector.evidence import HoughEvidence
from landmark_detector.geometry import axis_lengths, unit_axes
from landmark_detector.landmark import Landmark
from landmark_detector.scan import Scan, to_image
from stratified_forest.arrays import Array


@dataclass(frozen=True, eq=False)
class Result:
    """Named points in LPS millimetres, with the evidence behind them."""

    landmarks: tuple[Landmark, ...]
    pose: Array
    """(4, 4) Maps the model's mean shape to LPS."""
    messages: tuple[str, ...]
    """What the user should know about this scan."""
    scan: Scan
    evidence: HoughEvidence

    def __getitem__(self, label: str) -> Landmark:
        return self.landmarks[self._number_of(label)]

    @property
    def points_lps_mm(self) -> Array:
        """(landmarks, 3) NaN where absent."""
        return np.array([point.position_lps_mm or (np.nan,) * 3 for point in self.landmarks])

    @property
    def rotation(self) -> Array:
        """(3, 3) The anatomy's axes in LPS, as columns."""
        return unit_axes(self.pose)

    @property
    def size(self) -> float:
        """Relative to the mean of the training cases."""
        return float(axis_lengths(self.pose)[0])

    def surface_map(self) -> sitk.Image:
        """The probability of the anatomy's surface, on the scan's grid."""
        grid = self.scan.stored_grid
        return to_image(self.evidence.surface_map(grid), grid)

    def hough_map(self, label: str) -> sitk.Image:
        """A landmark's votes, scaled to a peak of 1, on the scan's grid."""
        grid = self.scan.stored_grid
        return to_image(self.evidence.landmark_map(self._number_of(label), grid), grid)

    def _number_of(self, label: str) -> int:
        return {point.label: number for number, point in enumerate(self.landmarks)}[label]
