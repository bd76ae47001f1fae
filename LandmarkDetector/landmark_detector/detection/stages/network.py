"""Small U-Nets that read slices in the anatomy's frame, to refine the points and label tissues."""

import operator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from landmark_detector.core.geometry import Grid, transform
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.candidate import Candidate, Context, or_else
from landmark_detector.detection.crops import CELL, CropLayout
from landmark_detector.detection.heat_maps import Answer, tissue_ends, tissue_outputs
from landmark_detector.detection.stage import Stage
from landmark_detector.detection.tissues import Labelling, Tissues, VolumeMargins
from landmark_detector.io.records import stored
from stratified_forest import UNet
from stratified_forest.arrays import Array, check_array, require


@stored("readout")
@dataclass(frozen=True, eq=False)
class Readout:
    """How the heat maps join what the earlier stages found."""

    reach_mm: Array
    """(landmarks,) The standard deviation of the prior about each earlier point."""
    pulls: Array
    """(landmarks,) How far each goes towards its heat, within the slices."""
    least_sureness: Array
    """(tissues, 2) For a tissue to reach a further slice, downwards and upwards."""
    height_weights: Array
    """(landmarks, heights + 1) On each height above its own: those of the earlier points, of the
    heat and of the tissues' ends; and on a slice's thickness."""
    on_slices: tuple[bool, ...]
    """Whether the landmark is only ever placed on a slice."""

    def check(self, landmarks: int, tissues: int) -> None:
        check_array("reaches", self.reach_mm, (landmarks,), (1e-6, 1e5))
        check_array("pulls", self.pulls, (landmarks,), (0, 1))
        check_array("least sureness", self.least_sureness, (tissues, 2), (0, 1))
        shape = (landmarks, 2 * (landmarks + tissues) + 1)
        check_array("height weights", self.height_weights, shape, (-100, 100))
        require(len(self.on_slices) == landmarks, "landmark counts differ")

    def heat_heights(self, answer: Answer, starts: Array, grid: Grid) -> Array:
        return answer.heights(starts[:, 2], np.maximum(self.reach_mm / grid.spacing_mm[2], 1))

    def gaps(self, starts: Array, heat_heights: Array, columns: Array) -> tuple[Array, Array]:
        """(landmarks, heights + 1) What the weights apply to, and its deviations; in slices."""
        ends = tissue_ends(columns, self.least_sureness).reshape(-1, 2)
        heights, deviations = np.vstack([starts[:, 2:] * (1, 0), heat_heights, ends]).T
        gaps = np.nan_to_num(heights - starts[:, 2:])
        return np.c_[gaps, np.ones(len(gaps))], np.append(deviations, 0)

    def read(self, answer: Answer, starts: Array, grid: Grid) -> tuple[Array, Array]:
        """The points as indices of the grid, and their spreads in millimetres."""
        gaps, deviations = self.gaps(
            starts, self.heat_heights(answer, starts, grid), answer.columns
        )
        points, (pixel_mm, _, slice_mm) = starts.copy(), grid.spacing_mm
        heights = np.clip(starts[:, 2] + np.sum(gaps * self.height_weights, 1), -1, grid.size[2])
        points[:, 2] = np.where(self.on_slices, heights.round(), heights)
        spreads_mm = np.abs(self.height_weights) @ deviations * slice_mm
        for n, point in enumerate(points):
            place, spread = answer.place(n, point, self.reach_mm[n] / pixel_mm)
            point[:2] += self.pulls[n] * (place - point[:2])
            spreads_mm[n] = np.hypot(spreads_mm[n], spread * pixel_mm)
        return points, spreads_mm


@stored("network")
@dataclass(frozen=True, eq=False)
class Network(Stage):
    """Only the best candidate goes on. A pinned landmark is sought around its pin."""

    layout: CropLayout
    members: tuple[UNet, ...]
    """Each was trained without one fold."""
    readout: Readout
    tissues: Tissues | None
    margins: VolumeMargins | None
    """None if there were too few subjects to measure errors on."""

    cue_names = ("spread",)

    @property
    def _tissue_count(self) -> int:
        return len(self.tissues.values) if self.tissues else 0

    def check(self, anatomy: Anatomy) -> None:
        landmarks, tissues = len(anatomy.mean_shape_mm), self._tissue_count
        self.readout.check(landmarks, tissues)
        require(0 < len(self.members) <= 16, "there are no networks, or too many")
        width, height = (length // CELL for length in self.layout.size)
        outputs = landmarks + tissue_outputs(tissues)
        for member in self.members:
            require(member.takes(self.layout.channels, height, width), "the crop fits no network")
            require(member.outputs == self.members[0].outputs >= outputs, "outputs are lacking")
        if self.tissues:
            require(self.tissues.end_landmarks.max() < landmarks, "an end names no landmark")
        require(not self.margins or len(self.margins.weights) == tissues, "tissue counts differ")

    def run(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        best = context.pinned(candidates[0])
        grid, answer = self.answer(context, best)
        indices, spread_mm = self.readout.read(answer, grid.to_index(best.points_lps_mm), grid)
        points = transform(grid.index_to_lps, indices)
        pose = context.anatomy.fit_pose(points, best.pose)
        history = (best.points_lps_mm, *best.history)
        # A point that is put on a slice may truly lie anywhere within its thickness.
        tie_mm = np.maximum(
            best.tie_mm, np.multiply(self.readout.on_slices, grid.spacing_mm[2] / 2)
        )
        moved = replace(best, pose=pose, points_lps_mm=points, history=history)
        return [replace(moved, spread_mm=spread_mm, tie_mm=tie_mm)]

    def answer(self, context: Context, candidate: Candidate) -> tuple[Grid, Answer]:
        crop = self.layout.crop(context, candidate.pose, candidate.points_lps_mm)
        cells = crop.cells
        outputs = reduce(operator.iadd, (own.run(cells, context.threads) for own in self.members))
        outputs /= len(self.members)
        return crop.grid, Answer(outputs, len(candidate.support), self._tissue_count)

    def label(self, context: Context, candidate: Candidate, points_lps_mm: Array) -> Labelling:
        """A point on a tissue's end decides its last slice, if it is not NaN."""
        assert self.tissues
        crop = self.layout.crop(
            context, candidate.pose, or_else(points_lps_mm, candidate.points_lps_mm)
        )
        cells, counts = crop.cells, (len(points_lps_mm), self._tissue_count)
        shares = [Answer(own.run(cells, context.threads), *counts).shares for own in self.members]
        return self.tissues.label(shares, crop.grid, context.scan, points_lps_mm)
