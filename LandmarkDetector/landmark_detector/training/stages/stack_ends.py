"""Learning what the slices near each end of the anatomy look like."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from landmark_detector.core.geometry import affine
from landmark_detector.detection.features import FeatureGrid
from landmark_detector.detection.stages.stack_ends import (
    ASKED_SLICES,
    SliceColumn,
    StackEnds,
    end_landmarks,
    filled_slices,
)
from landmark_detector.training.augmentation import slight_warp
from landmark_detector.training.cascade import AugmentedScan, Cascade, Trained
from landmark_detector.training.data_summary import DataSummary
from landmark_detector.training.feature_spaces import design_feature_space
from landmark_detector.training.sample_table import ImageSamples
from landmark_detector.training.stage import GridSettings, StageSettings
from stratified_forest import FOLDS, BoostedForest, Boosting, Probes, train_boosted
from stratified_forest.arrays import Array
from stratified_forest.boosting import SHALLOW

_TURNS = 8
_DEEPEST = 1.1  # of the anatomy's scale: how far short of an end slices are learnt
_JITTER = 0.05  # of the anatomy's scale: about the error of a found end within its slice
_LEAST_LENGTH = 0.5  # of the anatomy's scale; flatter shapes have no ends
_WEIGHING_COPIES = 3


@dataclass(frozen=True)
class StackEndSettings(GridSettings):
    title = "Stack ends"
    detail: float = 16
    reach: float = 22
    """How far features look within a slice, in voxels."""
    probes: int = 1500
    samples: int = 90_000
    """For each end's forest."""
    boosting: Boosting = field(default_factory=lambda: Boosting(trees=400, largest_error=4))

    def needless(self, data: DataSummary, earlier: Sequence[StageSettings]) -> str:
        anatomy = data.anatomy
        is_long = np.ptp(anatomy.mean_shape_mm[:, 2]) >= _LEAST_LENGTH * anatomy.scale_mm
        has_ends = anatomy.pose_model.has_slices and is_long
        return "" if has_ends else "the anatomy does not run along a stack"

    def train(self, cascade: Cascade) -> Trained:
        grid, probes = self._within_slices(cascade)
        forests = _train_forests(cascade, self, grid, probes)
        turns = np.array([slight_warp(cascade.anatomy, cascade.rng) for _ in range(_TURNS)])
        unweighted = StackEnds(
            grid,
            forests,
            turns.astype(np.float32),
            np.zeros((2, ASKED_SLICES + 2)),
        )

        def without(fold: int | None, stage: StackEnds) -> StackEnds:
            return replace(
                stage, forests=(forests[0].without_fold(fold), forests[1].without_fold(fold))
            )

        weights = _fit_weights(cascade, [without(fold, unweighted) for fold in range(FOLDS)])
        return Trained.of(lambda fold: without(fold, replace(unweighted, weights=weights)))

    def _within_slices(self, cascade: Cascade) -> tuple[FeatureGrid, Probes]:
        """A grid and probes that see nothing of the neighbouring slices."""
        space = design_feature_space(cascade.data, self.detail, self.reach)
        grid, probes = space.feature_grid, space.draw_probes(self.probes, cascade.rng)
        channels = replace(
            grid.channels,
            spacing=np.array([1.0, 1.0, 100.0]),
            planes=grid.channels.planes * (1, 1, 1, 0),
        )
        lengths = np.linalg.norm(probes.offsets, axis=1, keepdims=True)
        flat = probes.offsets * (1, 1, 0)
        offsets = flat * lengths / np.maximum(np.linalg.norm(flat, axis=1, keepdims=True), 1e-6)
        side = int(1.1 * self.reach + 2)
        return (
            FeatureGrid(grid.unit_mm, channels, np.array([side, side, 1])),
            Probes(probes.planes, offsets.astype(np.float32)),
        )


def _column_of(
    augmented: AugmentedScan, grid: FeatureGrid
) -> tuple[SliceColumn, Array, Array] | None:
    """The true column, a little off; its filled slices; and how far each lies short of each end."""
    anatomy, scan = augmented.context.anatomy, augmented.example.scan
    ends, filled = augmented.example.points_lps_mm[end_landmarks(anatomy)], filled_slices(scan)
    if np.isnan(ends).any() or not len(filled):
        return None
    pose = augmented.true_pose @ affine(slight_warp(anatomy, augmented.rng))
    ends = ends + augmented.rng.normal(0, _JITTER * anatomy.scale_mm, (2, 2)) @ pose[:3, :2].T
    column = SliceColumn(augmented.context, grid, pose, ends)
    outwards = np.sign(column.end_slices - column.end_slices[::-1])
    short_mm = (column.end_slices[:, None] - filled) * outwards[:, None] * column.thickness_mm
    return column, filled, short_mm


def _train_forests(
    cascade: Cascade, settings: StackEndSettings, grid: FeatureGrid, probes: Probes
) -> tuple[BoostedForest, BoostedForest]:
    anatomy = cascade.anatomy
    tables = [cascade.table(settings.samples, len(probes)) for _ in range(2)]

    def sample(augmented: AugmentedScan) -> list[ImageSamples]:
        if (found := _column_of(augmented, grid)) is None:
            return []
        (column, filled, short_mm), rng, parts = found, augmented.rng, []
        for own_mm in short_mm:
            near = np.flatnonzero(abs(own_mm / anatomy.scale_mm - 0.45) <= _DEEPEST - 0.45)
            drawn = rng.choice(near, tables[0].per_image) if len(near) else near
            values = np.empty((len(drawn), len(probes)), np.uint8)
            for some in np.array_split(np.arange(len(drawn)), _TURNS):
                to_voxels = grid.channels.to_voxels @ slight_warp(anatomy, rng)
                values[some] = probes.read(
                    column.planes, column.voters(filled[drawn[some]]), to_voxels
                )
            offsets = np.outer(own_mm[drawn] / grid.unit_mm, (1, 0, 0))[:, None]
            parts.append(
                ImageSamples(augmented.example.subject, values, offsets, np.ones(len(drawn), bool))
            )
        return parts

    for parts in cascade.visit("sampling", sample, moved=False):
        for table, part in zip(tables, parts, strict=False):
            table.add(part)
    cascade.start("boosting", 2 * FOLDS)
    boosting = cascade.budget.boosting(settings.boosting)
    low, high = (
        train_boosted(table.samples(), cascade.plan(probes, grid.channels, SHALLOW), boosting)
        for table in tables
    )
    return low, high


def _fit_weights(cascade: Cascade, without_fold: Sequence[StackEnds]) -> Array:
    """Least squares, over every slice at which a held-out stack might have ended."""
    most_mm = 0.8 * _DEEPEST * cascade.anatomy.scale_mm

    def cut_everywhere(augmented: AugmentedScan) -> list[tuple[int, Array, float]]:
        stage = without_fold[augmented.fold]
        if (found := _column_of(augmented, stage.feature_grid)) is None:
            return []
        column, filled, short_mm = found
        outwards = np.where(column.end_slices > column.end_slices[::-1], 1, -1)
        return [
            (side, stage.inputs(column, side, last, outwards[side], filled), mm)
            for side in range(2)
            for last, mm in zip(filled, short_mm[side], strict=True)
            if -1 < mm < most_mm
        ]

    cuts = cascade.visit("weighing", cut_everywhere, _WEIGHING_COPIES, moved=False)
    sides, inputs, short_mm = map(np.array, zip(*(cut for own in cuts for cut in own), strict=True))
    fits = [np.linalg.lstsq(inputs[sides == n], short_mm[sides == n])[0] for n in range(2)]
    return np.round(fits, 3) + 0
