"""A scan as another scanner or protocol might have given it. Each takes a scan and a generator."""

import numpy as np
from scipy import ndimage

from landmark_detector.core.geometry import Grid, affine
from landmark_detector.core.scan import Scan


def _with(scan, voxels):
    return Scan.from_array(voxels, scan.grid.index_to_lps)


def gamma(power):
    return lambda scan, rng: _with(scan, (scan.voxels - scan.voxels.min()) ** power)


def bias(scan, rng):
    """A smooth random field that spans 0.7 to 1.3."""
    field = ndimage.zoom(rng.normal(size=(3, 3, 3)), np.divide(scan.voxels.shape, 3), order=2)
    return _with(scan, scan.voxels * np.interp(field, (field.min(), field.max()), (0.7, 1.3)))


def noise(scan, rng):
    """Gaussian, of 5% of the range up to the 99th percentile, in blank parts too."""
    span = np.percentile(scan.voxels, 99) - scan.voxels.min()
    return _with(scan, scan.voxels + rng.normal(0, 0.05 * span, scan.voxels.shape))


def _respaced(scan, factors):
    size = np.round(scan.grid.size / factors).astype(int)
    start = (np.array(scan.grid.size) - 1 - (size - 1) * factors) / 2
    grid = Grid(tuple(size.tolist()), scan.grid.index_to_lps @ affine(np.diag(factors), start))
    return Scan.from_array(scan.sample(grid), grid.index_to_lps)


def halved(scan, rng):
    return _respaced(scan, np.full(3, 0.5))


def thicker(scan, rng):
    return _respaced(scan, np.where(np.arange(3) == _across_slices(scan), 1.5, 1.0))


def cropped(scan, rng):
    """A tenth off each side of the slices."""
    cut = np.where(np.arange(3) == _across_slices(scan), 0, np.array(scan.grid.size) // 10)
    voxels = scan.voxels[tuple(map(slice, cut, scan.grid.size - cut))[::-1]]
    return Scan.from_array(voxels, scan.grid.index_to_lps @ affine(np.eye(3), cut))


def unblanked(scan, rng):
    """CT with 1 mm voxels, noisy air, and a table behind the patient."""
    fine = _respaced(scan, 1 / scan.grid.spacing_mm)
    voxels = np.maximum(fine.voxels, -1000) + 15 * rng.standard_normal(fine.voxels.shape, "f4")
    back = np.flatnonzero((fine.voxels > -500).any(axis=(0, 2)))[-1]
    voxels[:, back + 8 : back + 12] += 1300
    voxels[:, back + 12 : back + 50] += 100
    return _with(fine, voxels)


def _across_slices(scan):
    return 2 if scan.is_ct else scan.slice_axis


MR = {"Gamma 0.7": gamma(0.7), "Gamma 1.4": gamma(1.4), "Bias field of ±30%": bias}
BOTH = {
    "Noise of 5%": noise,
    "Voxels halved": halved,
    "Slices 1.5 times as thick": thicker,
    "Field cropped by 20%": cropped,
}
CT = {"1 mm voxels, noisy air and a table": unblanked}
