"""How a model scales a scan's intensities."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import count
from typing import ClassVar

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.scan import Scan
from landmark_detector.core.surface import SurfaceScan
from landmark_detector.io.records import stored
from stratified_forest.arrays import Array, require

_SAMPLES_ABOVE_WINDOW = 80
_WINDOW_STEP = 0.08  # of the width; well within the changes of contrast that training shows
_MOST_SIZE_RATIO = 4  # beyond any size that a pose can have, and short of centimetres
_UNITS_MM = {"metres": 1e3, "inches": 25.4, "centimetres": 10, "micrometres": 1e-3}
_NOT_FROM_CT = "the scan is CT, but it did not learn from CT"


class IntensityModel(ABC):
    is_absolute: ClassVar[bool]
    """Whether a value means the same tissue in every scan."""
    is_measured: ClassVar[bool] = True
    """Whether the values come from a scanner, with its contrast and noise."""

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

    def seen(self, scan: Scan) -> Scan:
        """The scan as the stages get it."""
        if isinstance(scan, SurfaceScan):
            raise LandmarkError("this is a mesh, but the model learnt from volumes")
        return scan

    def obstacle(self, scan: Scan) -> str:
        """Why the stages cannot search the scan, if that is plain beforehand."""
        return "the scan is blank" if scan.is_blank else ""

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


@stored("surface density")
@dataclass(frozen=True)
class SurfaceDensity(PercentileWindow):
    """Meshes, each drawn into voxels of one size."""

    voxel_mm: float
    radius_mm: float
    """The usual RMS distance of a training mesh from its centre."""

    is_measured = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(1e-6 < self.voxel_mm < self.radius_mm < 1e6, "the meshes' size is out of range")

    @property
    def description(self) -> str:
        return f"the area of a mesh in each voxel of {self.voxel_mm:.2g} mm"

    def seen(self, scan: Scan) -> Scan:
        if not isinstance(scan, SurfaceScan):
            raise LandmarkError("this is a volume, but the model learnt from meshes")
        return scan if self.obstacle(scan) else SurfaceScan(scan.surface, self.voxel_mm)

    def obstacle(self, scan: Scan) -> str:
        return self.size_fault(scan.surface.radius_mm) if isinstance(scan, SurfaceScan) else ""

    def size_fault(self, radius_mm: float) -> str:
        ratio = radius_mm / self.radius_mm
        if 1 / _MOST_SIZE_RATIO < ratio < _MOST_SIZE_RATIO:
            return ""
        unit = min(_UNITS_MM, key=lambda name: abs(math.log(ratio * _UNITS_MM[name])))
        is_likely = 1 / 2 < ratio * _UNITS_MM[unit] < 2
        return (
            f"the mesh is {ratio:.3g} times the usual size, as if it were in "
            f"{unit if is_likely else 'another unit'}; scale it to millimetres"
        )

    def other_modality(self, scan: Scan) -> str:
        return ""
