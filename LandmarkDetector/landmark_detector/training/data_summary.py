"""What the choice and the design of stages depend on."""

from dataclasses import dataclass

from landmark_detector.detection.anatomy import Anatomy
from stratified_forest.arrays import Array


@dataclass(frozen=True, eq=False)
class DataSummary:
    anatomy: Anatomy
    finest_mm: Array
    """(3,) The least spacing that is worth using along each of the anatomy's axes."""
    subjects: int

    @property
    def detail(self) -> float:
        """The finest useful voxels per scale of the anatomy."""
        return float(self.anatomy.scale_mm / self.finest_mm.min())

    @property
    def has_own_texture(self) -> bool:
        """Whether there are so few specimens that the finest forests would learn the grain of their
        scans. A mesh has no grain."""
        return self.subjects <= 2 and self.anatomy.intensity.is_measured
