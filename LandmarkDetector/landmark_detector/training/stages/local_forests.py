"""Training a round of local forests."""

from dataclasses import replace

import numpy as np

from landmark_detector.detection.candidate import Beam
from landmark_detector.detection.features import ball
from landmark_detector.detection.stages.local_forests import LocalLayout, Refinement
from landmark_detector.training.cascade import Cascade, Episode
from landmark_detector.training.feature_spaces import Optics
from landmark_detector.training.sample_table import ImageSamples, draw
from stratified_forest import Samples, train_forest

# Over all landmarks; they bound the memory and the model's size.
_MAX_SAMPLES, _MAX_LEAVES = 2_700_000, 400_000
_DENSE_RADIUS = 5
_BEAM = Beam(most=1)


def train_refinement(cascade: Cascade, optics: Optics, name: str) -> Refinement:
    lens, settings = optics.lens, optics.settings
    cascade.progress.note(f"{name}: {optics.describe()}.")
    spacing = lens.channels.spacing
    stride = 1 if settings.voter_radius <= _DENSE_RADIUS else 2
    offsets = ball(settings.voter_radius / spacing, np.maximum(np.round(stride / spacing), 1))
    layout = LocalLayout(lens, offsets, float(settings.bandwidth))
    landmarks = len(cascade.anatomy.mean_shape_mm)
    leaves = min(settings.growth.max_leaves, _MAX_LEAVES // (landmarks * settings.trees))
    growth = replace(settings.growth, max_leaves=max(leaves, 1))
    probes = [optics.draw_probes(cascade.rng) for _ in range(landmarks)]
    tables = [
        cascade.table(settings.samples, settings.probes, _MAX_SAMPLES // landmarks) for _ in probes
    ]

    def teach(episode: Episode) -> list[ImageSamples]:
        view = layout.view(episode.job, episode.candidate)
        parts = []
        for n, truth in enumerate(episode.example.points_lps_mm):
            voters = view.voters_near(episode.candidate.points_lps_mm[n], offsets)
            voters = draw(voters, 0 if np.isnan(truth[0]) else tables[n].per_image, episode.rng)
            values = probes[n].read(view.planes, voters, lens.channels.frame)
            targets = view.offsets_to(truth[None], voters)
            all_vote = np.ones(len(voters), bool)
            parts.append(ImageSamples(episode.example.subject, values, targets, all_vote))
        return parts

    for parts in cascade.visit(f"{name}: sampling", teach):
        for table, part in zip(tables, parts, strict=True):
            table.add(part)
    cascade.progress.start(f"{name}: growing trees", settings.trees * landmarks)
    forests = [
        train_forest(
            _within(settings.most_miss, t.samples()),
            cascade.plan(p, optics, growth),
            settings.trees,
        )
        for t, p in zip(tables, probes, strict=True)
    ]
    stage = Refinement(layout, tuple(forests), _BEAM, settings.passes)
    cascade.then_run(stage)
    return stage


def _within(most_miss: float | None, samples: Samples) -> Samples:
    """A point that is far from where the earlier stages put it is often a mistake in the data."""
    if most_miss is None:
        return samples
    sums = [np.bincount(samples.images, along) for along in samples.offsets[:, 0].T]
    counts = np.bincount(samples.images)
    misses = np.linalg.norm(sums, axis=0) / np.maximum(counts, 1)
    is_near = misses <= most_miss * np.median(misses[counts > 0])
    return replace(samples, on_surface=is_near[samples.images].astype(np.uint8))
