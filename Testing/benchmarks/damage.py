"""Scans as they really arrive: cut off, masked, turned and mixed up.

Each kind takes a scan, its true points and a generator. It gives the altered scan, the points and
which of them the scan has lost; or None if it does not apply.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from landmark_detector.core.geometry import affine, spread_of, transform
from landmark_detector.core.scan import Scan


def cropped(scan, axis, first, end, step=1):
    along = np.arange(3) == axis
    change = affine(np.diag(np.where(along, step, 1)), along * first)
    return Scan(
        scan.voxels.take(range(first, end, step), 2 - axis), scan.grid.index_to_lps @ change
    )


def _with(scan, voxels, truth, lost=False):
    return Scan.from_array(voxels, scan.grid.index_to_lps), truth, np.full(len(truth), lost)


def whole(scan, truth, rng):
    return _with(scan, scan.voxels, truth)


def cut(depths_mm, *, ranks=(0,), from_top=False, blanked=False):
    """The scan ends this far past the landmark of one of these ranks, counted from that end."""

    def alter(scan, truth, rng):
        heights, count = scan.grid.to_index(truth)[:, 2], scan.grid.size[2]
        heights = count - 1 - heights if from_top else heights
        placed, thickness_mm = np.sort(heights[~np.isnan(heights)]), scan.grid.spacing_mm[2]
        chosen = placed[min(rng.choice(ranks), len(placed) - 1)]
        first = round(chosen + rng.uniform(*depths_mm) / thickness_mm)
        if count - first < 3:
            return None
        kept = (0, count - first) if from_top else (first, count)
        altered = cropped(scan, 2, *kept)
        if blanked:
            voxels = np.full_like(scan.voxels, scan.voxels.min())
            voxels[slice(*kept)] = altered.voxels
            altered = Scan(voxels, scan.grid.index_to_lps)
        # Points just outside are neither: nobody could tell whether the scan shows them.
        depth_mm = (first - heights) * thickness_mm
        is_lost = depth_mm >= 0.75 * depths_mm[0]
        return altered, np.where((is_lost | (depth_mm < 0.5))[:, None], truth, np.nan), is_lost

    return alter


def blanked_box(scan, truth, rng):
    placed = truth[~np.isnan(truth[:, 0])]
    half = np.ceil(0.25 * spread_of(placed) / scan.grid.spacing_mm).astype(int)
    centre = scan.grid.to_index(rng.choice(placed)).round().astype(int)
    voxels = scan.voxels.copy()
    voxels[tuple(map(slice, np.maximum(centre - half, 0), centre + half + 1))[::-1]] = voxels.min()
    depths = np.max(abs(scan.grid.to_index(truth) - centre) / half, axis=1)
    known = np.where(((depths < 0.7) | (depths > 1.3))[:, None], truth, np.nan)
    return Scan(voxels, scan.grid.index_to_lps), known, depths < 0.7


def noise(scan, truth, rng):
    """White or in blobs, with the scan's own histogram half of the time."""
    sigmas = rng.choice([0, 1, 2, 4, 8]) * scan.grid.spacing_mm.min() / scan.grid.spacing_mm[::-1]
    values = ndimage.gaussian_filter(rng.random(scan.voxels.shape), sigmas)
    shares = np.linspace(0, 1, rng.choice([2, 500]))
    values = np.interp(values, np.quantile(values, shares), np.quantile(scan.voxels, shares))
    return _with(scan, values, truth, lost=True)


def beside(scan, truth, rng):
    """The larger part of the scan that lies to one side of all the landmarks."""
    indices, axis = scan.grid.to_index(truth), int(rng.integers(2))
    low, high = int(np.nanmin(indices[:, axis])) - 3, int(np.nanmax(indices[:, axis])) + 4
    first, end = (0, low) if low > scan.grid.size[axis] - high else (high, scan.grid.size[axis])
    return (
        (cropped(scan, axis, first, end), truth, np.ones(len(truth), bool))
        if end - first > 3
        else None
    )


def shuffled(scan, truth, rng):
    return _with(scan, rng.permutation(scan.voxels), truth, lost=True)


def sorted_by_name(scan, truth, rng):
    order = sorted(range(len(scan.voxels)), key=lambda k: str(k + 1))
    return _with(scan, scan.voxels[order], truth, lost=True) if len(order) > 9 else None


def every_second_slice(scan, truth, rng):
    return cropped(scan, 2, 0, scan.grid.size[2], 2), truth, np.zeros(len(truth), bool)


def thresholded(share, grown=0):
    """All is zero but what is brighter than this share of the range, and so many voxels around."""

    def alter(scan, truth, rng):
        kept = scan.voxels > scan.voxels.min() + share * np.ptp(scan.voxels)
        kept = ndimage.binary_dilation(kept, iterations=grown) if grown else kept
        return _with(scan, np.where(kept, scan.voxels, scan.voxels.min()), truth)

    return alter


def turned(turn=None):
    def alter(scan, truth, rng):
        change = affine(Rotation.random(random_state=rng).as_matrix() if turn is None else turn)
        altered = Scan.from_array(scan.voxels, change @ scan.grid.index_to_lps)
        return altered, transform(change, truth), np.zeros(len(truth), bool)

    return alter


def twins(scan, truth, rng):
    """Two specimens side by side. No point can be right, since either may be meant."""
    return _with(scan, np.concatenate([scan.voxels] * 2, axis=2), truth, lost=True)


ANY = {
    "Whole": whole,
    "A box about one landmark blanked": blanked_box,
    "Noise": noise,
    "Beside the anatomy": beside,
    "Slices shuffled": shuffled,
    "Slices sorted by file name": sorted_by_name,
}
STACK = {
    "Lacking 30 mm at the top (base)": cut((30, 30), from_top=True),
    "Lacking 30 mm at the bottom (apex)": cut((30, 30)),
    "Lacking 20 mm at the top": cut((20, 20), from_top=True),
    "Top 30 mm blanked": cut((30, 30), from_top=True, blanked=True),
    "Every second slice": every_second_slice,
}
PATIENT = {
    "Ending 12 to 25 mm above a lower point": cut((12, 25), ranks=(2, 3, 4)),
    "The same, blanked": cut((12, 25), ranks=(2, 3, 4), blanked=True),
    "Ending 12 to 25 mm below the top point": cut((12, 25), from_top=True),
}
SPECIMEN = {
    "Thresholded": thresholded(0.08),
    "Masked": thresholded(0.2, grown=2),
    "Bone only": thresholded(0.2),
    "End for end": turned(np.diag([1.0, -1, -1])),
    "Turned at random": turned(),
    "Ending 1 to 3 mm into it": cut((1, 3)),
    "Two in one scan": twins,
}
