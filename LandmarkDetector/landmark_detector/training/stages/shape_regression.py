"""Training a shape regression."""

from dataclasses import replace

import numpy as np

from landmark_detector.detection.features import ball, probe_reach
from landmark_detector.detection.stages.shape_regression import ShapeLayout, ShapeRegression
from landmark_detector.training.augmentation import slight_turn
from landmark_detector.training.cascade import Cascade, Episode
from landmark_detector.training.feature_spaces import Optics
from landmark_detector.training.sample_table import ImageSamples
from stratified_forest import FOLDS, Probes, train_boosted
from stratified_forest.arrays import Array

_TURNS = 8
_TURN_DEGREES = 10
_STRETCH = 0.08


def train_shape_regression(cascade: Cascade, optics: Optics, name: str) -> ShapeRegression:
    settings, channels = optics.settings, optics.lens.channels
    cascade.progress.note(f"{name}: {optics.describe()}.")
    probes = _probes_around_landmarks(cascade, optics)
    turns = np.array([_jiggle(cascade, cascade.rng) for _ in range(256)], np.float32)
    lens = replace(optics.lens, margin=probe_reach(probes, channels, turns) + 1)
    layout = ShapeLayout(lens, ball(settings.voter_radius / channels.spacing, np.ones(3, int)))
    table = cascade.table(settings.samples, len(probes))

    def teach(episode: Episode) -> ImageSamples:
        view = layout.view(episode.job, episode.candidate)
        voters = episode.rng.choice(layout.voters(view), table.per_image)
        drawn = episode.rng.choice(turns, table.per_image)
        values = [
            probes.read(view.planes, voter[None], frame)
            for voter, frame in zip(voters, channels.frame @ drawn, strict=True)
        ]
        offsets = view.offsets_to(episode.example.points_lps_mm, voters)
        offsets = offsets @ np.linalg.inv(drawn).transpose(0, 2, 1)
        all_vote = np.ones(len(voters), bool)
        return ImageSamples(episode.example.subject, np.vstack(values), offsets, all_vote)

    for part in cascade.visit(f"{name}: sampling", teach):
        table.add(part)
    cascade.progress.start(f"{name}: boosting", FOLDS)
    plan = cascade.plan(probes, optics, settings.growth)
    stage = ShapeRegression(
        layout, train_boosted(table.samples(), plan, settings.boosting), turns[:_TURNS]
    )
    cascade.then_run(stage)
    return stage


def _probes_around_landmarks(cascade: Cascade, optics: Optics) -> Probes:
    """Most probes start from a landmark of the mean shape; the rest from the centre."""
    probes = optics.draw_probes(cascade.rng)
    shape = cascade.anatomy.mean_shape_mm / optics.lens.unit_mm
    anchored = cascade.rng.random((len(probes), 1)) < 0.7
    anchors = cascade.rng.choice(shape, len(probes))
    offsets = np.where(anchored, anchors + probes.offsets, 2 * probes.offsets)
    return Probes(probes.planes, offsets.astype(np.float32))


def _jiggle(cascade: Cascade, rng: np.random.Generator) -> Array:
    stretches = 1 + rng.uniform(-_STRETCH, _STRETCH, 3)
    stretches[cascade.anatomy.free_axes :] = 1
    return slight_turn(cascade.anatomy, _TURN_DEGREES, rng) * stretches
