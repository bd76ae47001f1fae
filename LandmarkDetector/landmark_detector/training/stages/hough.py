"""Training the paper's forest."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from landmark_detector.core.scan import Scan
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.features import View, ball
from landmark_detector.detection.stages.hough import HoughLayout, HoughStage, global_features
from landmark_detector.training.cascade import Cascade, Episode
from landmark_detector.training.examples import Example
from landmark_detector.training.feature_spaces import Optics
from landmark_detector.training.sample_table import ImageSamples, draw
from landmark_detector.training.settings import Settings
from stratified_forest import ByteScale, train_forest
from stratified_forest.arrays import Array, Size
from stratified_forest.channels import GRADIENT_MAGNITUDE

_PATCH_SIZES: dict[str, Size] = {"stack": (7, 7, 3), "patient": (5, 5, 5)}
_STRONG_EDGE_PERCENTILE = 70


def train_hough_stages(cascade: Cascade, optics: Optics, settings: Settings) -> list[HoughStage]:
    layout = HoughLayout(
        optics.lens,
        optics.settings.voter_radius * optics.lens.unit_mm if settings.search else None,
        np.ceil(2 / optics.lens.channels.spacing).astype(np.int32),
        optics.settings.bandwidth,
    )
    patch_size = _PATCH_SIZES[cascade.anatomy.frame_kind] if settings.surface_patches else (0, 0, 0)
    cascade.progress.note(f"Hough forest: {optics.describe()}.")
    stages = [_train_forest(cascade, optics, layout, patch_size, None)]
    if settings.second_forest:
        stages.append(_train_forest(cascade, optics, layout, patch_size, stages[0]))
    for stage in stages:
        cascade.then_run(stage)
    return stages


def _train_forest(
    cascade: Cascade,
    optics: Optics,
    layout: HoughLayout,
    patch_size: Size,
    first: HoughStage | None,
) -> HoughStage:
    """With a `first` stage, this is the second, which learns from that one's answers."""
    anatomy, settings = cascade.anatomy, optics.settings
    probes = optics.draw_probes(cascade.rng)
    table = cascade.table(settings.samples, len(probes))

    def teach(episode: Episode) -> ImageSamples:
        candidate = episode.candidate
        if first:
            [candidate] = first.run(episode.job, [candidate])
        view = layout.view(episode.job, candidate, second=first is not None)
        voters = view.voters(layout.stride)
        surface = _true_surface(episode.example, view, anatomy, settings.voter_radius)
        marked = surface[tuple(voters.T[::-1])]
        half = table.per_image // 2
        voters = np.vstack([draw(voters[side], half, episode.rng) for side in (marked, ~marked)])
        return ImageSamples(
            episode.example.subject,
            probes.read(view.planes, voters, layout.lens.channels.frame),
            view.offsets_to(episode.example.points_lps_mm, voters),
            surface[tuple(voters.T[::-1])],
            _patches(surface, voters, patch_size) if any(patch_size) else None,
            anatomy.describe_pose(episode.true_pose, view.pose),
            global_features(candidate) if first else np.zeros(0),
        )

    name = "Second forest" if first else "Hough forest"
    for part in cascade.visit(f"{name}: sampling", teach):
        table.add(part)
    scale = ByteScale.fit(table.global_features) if first else None
    samples = table.samples(patch_size, scale.apply(table.global_features) if scale else None)
    cascade.progress.start(f"{name}: growing trees", settings.trees)
    forest = train_forest(samples, cascade.plan(probes, optics, settings.growth), settings.trees)
    return HoughStage(layout, forest, scale)


def _true_surface(example: Example, view: View, anatomy: Anatomy, radius: float) -> Array:
    """Where tissues meet or, without a label map, strong edges within `radius` of a landmark."""
    if example.tissues is None:
        return _strong_edges(example, view, radius)
    label_map = Scan(example.tissues, example.scan.grid.index_to_lps)
    tissues = label_map.sample(view.grid, nearest=True)
    surface = np.zeros(tissues.shape, bool)
    # Between thick slices nearly everything changes, so only the free axes count.
    for axis in range(3 - anatomy.free_axes, 3):
        marks, along = np.moveaxis(surface, axis, 0), np.moveaxis(tissues, axis, 0)
        changes = np.abs(along[1:] - along[:-1]) > 0.5
        marks[1:] |= changes
        marks[:-1] |= changes
    return surface


def _strong_edges(example: Example, view: View, radius: float) -> Array:
    channels = view.lens.channels
    edges = view.planes[list(channels.planes[:, 0]).index(GRADIENT_MAGNITUDE)]
    near = np.zeros(edges.shape, bool)
    offsets = ball(radius / channels.spacing, np.ones(3, int))
    for point in example.points_lps_mm[~np.isnan(example.points_lps_mm[:, 0])]:
        near[tuple(view.voters_near(point, offsets).T[::-1])] = True
    if not near.any():
        return near
    return near & (edges >= np.percentile(edges[near], _STRONG_EDGE_PERCENTILE))


def _patches(surface: Array, voters: Array, size: Size) -> Array:
    corners = voters - np.array(size) // 2
    patches = sliding_window_view(surface, size[::-1])[tuple(corners.T[::-1])]
    return np.packbits(patches.reshape(len(voters), np.prod(size)), axis=1, bitorder="little")
