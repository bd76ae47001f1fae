"""How a model scales a scan's intensities."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import count
from typing import ClassVar

import numpy as np

from landmark_detector.core.scan import Scan
from landmark_detector.io.records import stored
from stratified_forest.arrays import Array, require

_SAMPLES_ABOVE_WINDOW = 80
_NOT_FROM_CT = "the scan is CT, but it did not learn from CT"


class IntensityModel(ABC):
    is_absolute: ClassVar[bool]
    """Whether a value means the same tissue in every scan."""

    @property
    @abstractmethod
    def description(self) -> str: ...

    @abstractmethod
    def window(self, values: Array) -> tuple[float, float]:
        """The values that become darkest and brightest in a region, which is NaN off the scan."""

    @abstractmethod
    def other_modality(self, scan: Scan) -> str:
        """How the scan's modality seems to differ from the training scans', if it does."""

    def refuses(self, scan: Scan) -> bool:
        """Whether the modality alone shows that nothing in the scan is the model's anatomy."""
        return False


@stored("hounsfield window")
@dataclass(frozen=True)
class HounsfieldWindow(IntensityModel):
    """One window for all scans."""

    low: float
    high: float

    is_absolute = True

    def __post_init__(self) -> None:
        require(-1e9 < self.low < self.high < 1e9, "the window is empty")

    @property
    def description(self) -> str:
        return f"Hounsfield units from {self.low:.0f} to {self.high:.0f}"

    def window(self, values: Array) -> tuple[float, float]:
        return self.low, self.high

    def other_modality(self, scan: Scan) -> str:
        return "" if scan.is_ct else "it learnt from CT, but the scan has no Hounsfield values"


@stored("percentile window")
@dataclass(frozen=True)
class PercentileWindow(IntensityModel):
    """Each region is scaled by its own percentiles."""

    low_share: float
    high_share: float
    refuses_ct: bool
    """For MR: among enough tries, something in a CT looks like its anatomy."""

    is_absolute = False

    def __post_init__(self) -> None:
        require(0 <= self.low_share < self.high_share < 1, "the window's shares are out of range")

    @property
    def description(self) -> str:
        return "scaled in each scan, near the anatomy"

    def window(self, values: Array) -> tuple[float, float]:
        least_step = int(values.size * (1 - self.high_share) / _SAMPLES_ABOVE_WINDOW) | 1
        # A step that shared a factor with the rows would meet only a few columns.
        step = next(step for step in count(least_step) if math.gcd(step, values.size) == 1)
        drawn = values.ravel()[::step]
        drawn = np.sort(drawn[~np.isnan(drawn)])
        if not drawn.size:
            return 0.0, 1.0
        low, high = (float(drawn[int(s * drawn.size)]) for s in (self.low_share, self.high_share))
        return low, max(high, low + 1e-5 * abs(low) + 1e-20)

    def other_modality(self, scan: Scan) -> str:
        return _NOT_FROM_CT if scan.is_ct else ""

    def refuses(self, scan: Scan) -> bool:
        return self.refuses_ct and scan.is_ct
