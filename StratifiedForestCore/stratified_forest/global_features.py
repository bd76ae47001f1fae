"""What a second forest knows of a whole image from the first forest's answer."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from stratified_forest.arrays import Array, check_array
from stratified_forest.channels import FIRST_ORIENTATION, Channels

_MAX_DISTANCES = 64


def describe_image(points: Array, surface: Array, channels: Channels) -> Array:
    """Distances between the points, their ratios, and gradient histograms of the surface map.

    `points` are voxel indices of the map. There is one histogram per octant about their centre.
    """
    pairs = np.array(np.triu_indices(len(points), 1))
    pairs = pairs[:, :: max(1, -(-pairs.shape[1] // _MAX_DISTANCES))]
    distances = np.linalg.norm((points[pairs[0]] - points[pairs[1]]) * channels.spacing, axis=1)
    logs = np.log(distances + 1)
    log_ratios = [logs - np.roll(logs, shift) for shift in (1, len(logs) // 2)]

    centre = points.mean(axis=0)
    reach = 1.5 * np.linalg.norm((points - centre) * channels.spacing, axis=1).max()
    bounds = centre + np.outer([-1, 0, 1], reach / channels.spacing + 1)
    last = np.array(surface.shape[::-1]) - 1
    low, middle, high = np.clip(np.round(bounds), 0, last).astype(int)[:, ::-1]
    around = surface[tuple(slice(a, b + 1) for a, b in zip(low, high, strict=True))]
    bins = np.zeros((len(channels.directions), 4), int)
    bins[:, 0] = FIRST_ORIENTATION + np.arange(len(bins))
    oriented = replace(channels, planes=bins, compress=False).compute(around, (0.0, 1.0))
    halves = [(slice(None, split), slice(split, None)) for split in middle - low]
    histograms = np.array(
        [oriented[:, k, j, i].sum(axis=(1, 2, 3), dtype=np.uint32) for k, j, i in product(*halves)]
    )
    return np.concatenate([distances, *log_ratios, histograms.ravel() / max(histograms.sum(), 1)])


@dataclass(frozen=True, eq=False)
class ByteScale:
    """Maps global features to the bytes that trees compare."""

    low: Array
    high: Array

    def __post_init__(self) -> None:
        check_array("global feature range", self.low, (None,))
        check_array("global feature range", self.high, self.low.shape)

    @classmethod
    def fit(cls, features: Array) -> "ByteScale":
        low, high = np.percentile(features, [1, 99], axis=0).astype(np.float32)
        return cls(low, high)

    def apply(self, features: Array) -> Array:
        shares = (features - self.low) / np.maximum(self.high - self.low, 1e-9)
        return np.round(255 * np.clip(shares, 0, 1)).astype(np.uint8)
