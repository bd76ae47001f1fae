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
_WINDOW_STEP = 0.08  # of the width; well within the changes of contrast that training shows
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

    def steady_window(self, values: Array, peak: float) -> tuple[float, float]:
        """As `window`, for a whole scan: a row of voxels more or less leaves it as it is."""
        return self.window(values)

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
        # A stride that shared a factor with the rows would meet only a few columns.
        least_stride = int(values.size * (1 - self.high_share) / _SAMPLES_ABOVE_WINDOW) | 1
        stride = next(n for n in count(least_stride) if math.gcd(n, values.size) == 1)
        drawn = values.ravel()[::stride]
        drawn = np.sort(drawn[~np.isnan(drawn)])
        if not drawn.size:
            return 0.0, 1.0
        low, high = (float(drawn[int(s * drawn.size)]) for s in (self.low_share, self.high_share))
        return low, max(high, low + 1e-5 * abs(low) + 1e-20)

    def steady_window(self, values: Array, peak: float) -> tuple[float, float]:
        known = np.sort(values[~np.isnan(values)])
        if not known.size or not peak > known[0]:
            return self.window(values)
        # Measured from the least value towards the peak, so that gain and offset change nothing.
        least = float(known[0])
        low, high = (known[int(s * known.size)] - least for s in (self.low_share, self.high_share))
        steps = round(math.log(max(high / (peak - least), 1e-6)) / _WINDOW_STEP)
        width = (peak - least) * math.exp(steps * _WINDOW_STEP)
        start = least + min(round(low / width / _WINDOW_STEP) * _WINDOW_STEP, 0.9) * width
        return start, max(least + width, start + 1e-5 * abs(start) + 1e-20)

    def other_modality(self, scan: Scan) -> str:
        return _NOT_FROM_CT if scan.is_ct else ""

    def refuses(self, scan: Scan) -> bool:
        return self.refuses_ct and scan.is_ct
