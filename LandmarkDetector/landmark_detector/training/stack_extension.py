"""Lengthening a stack with other subjects' slices from beyond the anatomy.

Curated stacks mostly end where the anatomy does, and hospitals' do not. Without this, a model
learns to look for the end of the stack instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from landmark_detector.core.geometry import Grid, affine
from landmark_detector.core.scan import Scan
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.training.examples import Example
from stratified_forest.arrays import Array

_CHANCE = 0.5
_MOST_SLICES = 3
_FULL_WITHIN, _NONE_BEYOND = 1.3, 2.2  # times the anatomy's scale


@dataclass(frozen=True, eq=False)
class _End:
    """The slice of a stack's outermost landmark, at one end of the anatomy."""

    example: Example
    pose: Array
    """The anatomy's pose, moved to that landmark."""
    last: int
    outwards: int
    """1 or -1, along the slices' numbers."""

    @classmethod
    def of(cls, example: Example, anatomy: Anatomy, side: int) -> "_End | None":
        scan, landmark = example.scan, int(np.argmax(side * anatomy.mean_shape_mm[:, 2]))
        point, axis = example.points_lps_mm[landmark], scan.slice_axis
        if np.isnan(point[0]):
            return None
        pose = anatomy.true_pose(example.points_lps_mm, scan)
        outwards = int(np.sign(side * pose[:3, 2] @ scan.grid.index_to_lps[:3, axis]))
        last = int(np.clip(round(scan.grid.to_index(point)[axis]), 0, scan.grid.size[axis] - 1))
        return cls(example, affine(pose[:3, :3], point), last, outwards)

    @property
    def spare(self) -> int:
        """Slices beyond this one."""
        scan = self.example.scan
        return scan.grid.size[scan.slice_axis] - 1 - self.last if self.outwards > 0 else self.last

    def slice_grid(self) -> Grid:
        grid, along = self.example.scan.grid, np.arange(3) == self.example.scan.slice_axis
        start = along * self.last
        return Grid(
            tuple(np.where(along, 1, grid.size).tolist()),
            grid.index_to_lps @ affine(np.eye(3), start),
        )

    def seen_from(self, host: "_End", beyond: int, volume: Scan, nearest: bool = False) -> Array:
        """One of this stack's slices, as it would lie in the host's last."""
        grid, axis = host.slice_grid(), self.example.scan.slice_axis
        carried = self.pose @ np.linalg.solve(host.pose, grid.index_to_lps)
        to_own = np.linalg.solve(volume.grid.index_to_lps, carried)
        to_own[axis] = 0, 0, 0, self.last + beyond * self.outwards
        return volume.sample(Grid(grid.size, volume.grid.index_to_lps @ to_own), nearest=nearest)


class StackExtender:
    """Donors come from the host's own fold, so that no tree sees a subject that it leaves out."""

    def __init__(self, examples: Sequence[Example], anatomy: Anatomy, folds: Array) -> None:
        self._anatomy, self._folds = anatomy, folds
        self._donors: dict[tuple[int, int], list[_End]] = {}
        for example in examples if anatomy.pose_model.has_slices else ():
            for side in (-1, 1):
                if (end := _End.of(example, anatomy, side)) and end.spare:
                    self._donors.setdefault((folds[example.subject], side), []).append(end)

    def lengthen(self, example: Example, rng: np.random.Generator) -> Example:
        for side in (-1, 1):
            donors = self._donors.get((self._folds[example.subject], side))
            if (
                donors
                and rng.random() < _CHANCE
                and (host := _End.of(example, self._anatomy, side))
            ):
                example = self._extended(host, donors[rng.integers(len(donors))], rng)
        return example

    def _extended(self, host: _End, donor: _End, rng: np.random.Generator) -> Example:
        if host.spare:
            return host.example
        example, grid, source = host.example, host.slice_grid(), donor.example.scan
        scan, axis = example.scan, 2 - example.scan.slice_axis
        to_pose = np.linalg.solve(host.pose, grid.index_to_lps)[:2] / self._anatomy.scale_mm
        k, j, i = np.ogrid[: grid.size[2], : grid.size[1], : grid.size[0]]
        distances = np.hypot(*(row[0] * i + row[1] * j + row[2] * k + row[3] for row in to_pose))
        share = np.interp(distances, (_FULL_WITHIN, _NONE_BEYOND), (1, 0)).astype(np.float32)
        own, theirs = np.take(scan.voxels, [host.last], axis), donor.seen_from(host, 0, source)
        near = (share == 1) & ~np.isnan(theirs)
        if not near.any() or not theirs[near].mean() > 0:
            return example
        gain = own[near].mean() / theirs[near].mean()
        # Sometimes the last slice is the donor's too, so that a seam does not give the end away.
        first, count = int(rng.random() > 0.25), int(rng.integers(1, _MOST_SLICES + 1))
        slices, labels = [], []
        for beyond in range(first, count + 1):
            values = gain * donor.seen_from(host, min(beyond, donor.spare), source)
            slices.append(own + share * np.nan_to_num(values - own))
            labels.append(np.zeros(own.shape, np.uint16))
        if not first and donor.example.tissues is not None:
            tissues = Scan(donor.example.tissues, source.grid.index_to_lps)
            labels[0][:] = np.nan_to_num(donor.seen_from(host, 0, tissues, nearest=True))

        def joined(volume: Array, added: list[Array]) -> Array:
            kept = volume if first else np.delete(volume, host.last, axis)
            return np.concatenate([kept, *added][:: host.outwards], axis)

        start = (np.arange(3) == scan.slice_axis) * -count * (host.outwards < 0)
        return replace(
            example,
            scan=Scan(
                joined(scan.voxels, slices), scan.grid.index_to_lps @ affine(np.eye(3), start)
            ),
            tissues=None if example.tissues is None else joined(example.tissues, labels),
        )
