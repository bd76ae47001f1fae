"""What every stage's settings are."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from landmark_detector.training.cascade import Cascade, Trained
from landmark_detector.training.data_summary import DataSummary


@dataclass(frozen=True)
class StageSettings(ABC):
    """A frozen dataclass in `stages/` that trains one stage. A preset is a list of these."""

    title: ClassVar[str]
    """Names the stage to users."""

    @abstractmethod
    def train(self, cascade: Cascade) -> Trained:
        """Learn from the augmented scans as the earlier stages leave them."""

    def check(self) -> None:  # noqa: B027
        """Raise LandmarkError if it cannot be trained here. This comes before any long work."""

    def needless(self, data: DataSummary, earlier: Sequence["StageSettings"]) -> str:
        """Why the stage would add nothing on such data after those stages, if so."""
        return ""

    def finest_spacing_mm(self, scale_mm: float) -> float:
        """Of the grids on which it would read an anatomy of this scale."""
        return math.inf


@dataclass(frozen=True)
class GridSettings(StageSettings):
    """Of a stage that reads the scan on a grid of its own."""

    detail: float
    """Voxels per scale of the anatomy, unless the scans themselves are coarser."""
    least_detail: float = 0.0
    """The stage is left out unless the scans show at least this much."""

    def needless(self, data: DataSummary, earlier: Sequence[StageSettings]) -> str:
        return "the scans show no finer detail" if data.detail < self.least_detail else ""

    def finest_spacing_mm(self, scale_mm: float) -> float:
        return scale_mm / self.detail
