"""Training the paper's forest."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.features import FeatureVolume
from landmark_detector.detection.stages.hough import HoughForests, HoughLayout, SecondForest
from landmark_detector.training.cascade import AugmentedScan, Cascade, Trained
from landmark_detector.training.examples import Example
from landmark_detector.training.feature_spaces import FeatureSpace, design_feature_space
from landmark_detector.training.sample_table import ImageSamples, draw
from landmark_detector.training.stage import GridSettings
from stratified_forest import FOLDS, ByteScale, Forest, Growth, train_forest
from stratified_forest.arrays import Array, Size
from stratified_forest.channels import GRADIENT_MAGNITUDE

_LEAST_SURFACE = 0.1
_USUAL_LANDMARKS = 16  # with more, the trees get fewer leaves
_STRONG_EDGE_PERCENTILE = 70


@dataclass(frozen=True)
class HoughSettings(GridSettings):
    """After a pose search the forests look around the candidate; without one, at the whole scan."""

    title = "Hough forests"
    detail: float = 11
    reach: float = 16
    """How far features look, in voxels."""
    probes: int = 1000
    samples: int = 500_000
    trees: int = 8
    growth: Growth = field(default_factory=lambda: Growth(max_leaves=2000))
    bandwidth: float = 1.5
    """Of the voting kernel, in voxels."""
    voter_reach: float = 5
    """Voters lie within this many voxels of the box around the points."""
    second_forest: bool = True
    """Follow the first forest with one that stratifies on its answer."""
    surface_patches: bool = True

    def train(self, cascade: Cascade) -> Trained:
        space = design_feature_space(cascade.data, self.detail, self.reach)
        cascade.progress.note(f"{cascade.title}: {space.describe()}.")
        grid = space.feature_grid
        layout = HoughLayout(
            grid,
            self.voter_reach * grid.unit_mm if cascade.trained else None,
            np.ceil(2 / grid.channels.spacing).astype(np.int32),
            self.bandwidth,
        )
        forest, _ = _train_forest(cascade, self, space, layout, None)

        def alone(fold: int | None) -> HoughForests:
            return HoughForests(layout, forest.without_fold(fold), None, _LEAST_SURFACE)

        if not self.second_forest:
            return Trained.of(alone)
        second, scale = _train_forest(cascade, self, space, layout, [*map(alone, range(FOLDS))])
        return Trained.of(
            lambda fold: replace(alone(fold), second=SecondForest(second.without_fold(fold), scale))
        )


def _train_forest(
    cascade: Cascade,
    settings: HoughSettings,
    space: FeatureSpace,
    layout: HoughLayout,
    first: Sequence[HoughForests] | None,
) -> tuple[Forest, ByteScale]:
    """Given the `first` forest without each fold, this is the second, which learns from those."""
    anatomy = cascade.anatomy
    patch_size = anatomy.pose_model.patch_size if settings.surface_patches else (0, 0, 0)
    probes = space.draw_probes(settings.probes, cascade.rng)
    table = cascade.table(settings.samples, len(probes))

    def sample(augmented: AugmentedScan) -> ImageSamples:
        context, candidate = augmented.context, augmented.candidate
        volume, global_features = layout.features(context, candidate), np.zeros(0)
        if first:
            _, global_features = first[augmented.fold].first_answer(context, volume, candidate)
        voters = volume.voters(layout.stride)
        surface = _true_surface(augmented.example, volume, anatomy, settings.voter_reach)
        marked = surface[tuple(voters.T[::-1])]
        half = table.per_image // 2
        voters = np.vstack([draw(voters[side], half, augmented.rng) for side in (marked, ~marked)])
        return ImageSamples(
            augmented.example.subject,
            probes.read(volume.planes, voters, layout.feature_grid.channels.to_voxels),
            volume.offsets_to(augmented.example.points_lps_mm, voters),
            surface[tuple(voters.T[::-1])],
            _patches(surface, voters, patch_size) if any(patch_size) else None,
            anatomy.describe_pose(augmented.true_pose, volume.pose),
            global_features,
        )

    which = " for the second" if first else ""
    for part in cascade.visit(f"sampling{which}", sample):
        table.add(part)
    scale = ByteScale.fit(table.global_features)
    samples = table.samples(patch_size, scale.apply(table.global_features))
    cascade.start(f"growing trees{which}", settings.trees)
    # Every leaf votes for every landmark.
    leaves = settings.growth.max_leaves * min(_USUAL_LANDMARKS / len(anatomy.mean_shape_mm), 1)
    growth = replace(settings.growth, max_leaves=max(round(leaves), 1))
    plan = cascade.plan(probes, layout.feature_grid.channels, growth)
    return train_forest(samples, plan, settings.trees), scale


def _true_surface(
    example: Example, volume: FeatureVolume, anatomy: Anatomy, radius: float
) -> Array:
    """Where tissues meet or, without a label map, strong edges within `radius` of a landmark."""
    if example.tissues is None:
        return _strong_edges(example, volume, radius)
    tissues = example.tissues_on(volume.grid)
    surface = np.zeros(tissues.shape, bool)
    # Between thick slices nearly everything changes, so only the free axes count.
    for axis in range(3 - anatomy.pose_model.free_axes, 3):
        marks, along = np.moveaxis(surface, axis, 0), np.moveaxis(tissues, axis, 0)
        changes = np.abs(along[1:] - along[:-1]) > 0.5
        marks[1:] |= changes
        marks[:-1] |= changes
    return surface


def _strong_edges(example: Example, volume: FeatureVolume, radius: float) -> Array:
    channels = volume.feature_grid.channels
    edges = volume.planes[list(channels.planes[:, 0]).index(GRADIENT_MAGNITUDE)]
    near = np.zeros(edges.shape, bool)
    offsets = volume.feature_grid.ball(radius)
    for point in example.points_lps_mm[~np.isnan(example.points_lps_mm[:, 0])]:
        near[tuple(volume.voters_near(point, offsets).T[::-1])] = True
    if not near.any():
        return near
    return near & (edges >= np.percentile(edges[near], _STRONG_EDGE_PERCENTILE))


def _patches(surface: Array, voters: Array, size: Size) -> Array:
    corners = voters - np.array(size) // 2
    patches = sliding_window_view(surface, size[::-1])[tuple(corners.T[::-1])]
    return np.packbits(patches.reshape(len(voters), np.prod(size)), axis=1, bitorder="little")
