"""Training the pictorial structure, with its search for patch scales."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import unit_axes, untransform
from landmark_detector.core.progress import map_with_progress
from landmark_detector.detection.candidate import Candidate, or_else
from landmark_detector.detection.stages.pictorial import PictorialLayout, PictorialStage
from landmark_detector.training.cascade import Cascade, Episode
from landmark_detector.training.settings import PictorialSettings
from pictorial_structures import Structure
from pictorial_structures.appearance import Scale
from pictorial_structures.measures import parse_criterion
from pictorial_structures.scale_search import ScaleScores, Trainer, candidate_scales
from stratified_forest import FOLDS
from stratified_forest.arrays import Array


@dataclass(frozen=True, eq=False)
class TrainingVolumes:
    """The training scans as the stage will see them."""

    layout: PictorialLayout
    levels: list[Array]
    points: Array
    """(scans, landmarks, 3) In voxels."""
    folds: Array

    def trainer(self, largest: int, seed: int, without_fold: int | None = None) -> Trainer:
        kept = np.flatnonzero(self.folds != without_fold)
        try:
            return Trainer([self.levels[n] for n in kept], self.points[kept], largest, seed)
        except ValueError as error:
            raise LandmarkError(f"the landmarks cannot be joined in a graph: {error}") from error


def collect_volumes(
    cascade: Cascade, settings: PictorialSettings, after_search: bool
) -> TrainingVolumes:
    radius_mm = cascade.anatomy.radius_mm
    voxel_mm = np.median([np.cbrt(np.prod(e.scan.grid.spacing_mm)) for e in cascade.examples])
    # One significant digit, so that the scales are round numbers.
    spacing_mm = settings.spacing_mm or float(f"{max(voxel_mm, radius_mm / settings.detail):.1g}")
    layout = PictorialLayout(spacing_mm, radius_mm if after_search else None)

    def look(episode: Episode) -> tuple[Array, Array, int | None]:
        levels, to_lps = layout.levels(episode.job, episode.candidate)
        return levels, untransform(to_lps, episode.example.points_lps_mm), episode.job.fold

    levels, points, folds = zip(*cascade.visit_some("Resampling", look), strict=True)
    return TrainingVolumes(layout, list(levels), np.array(points), np.array(folds))


def score_scales(
    cascade: Cascade, trainer: Trainer, scales: list[Scale], bootstraps: int
) -> ScaleScores:
    def score(part: int) -> Array:
        return trainer.score(part, trainer.learn(part, scales), bootstraps)

    parts = range(trainer.graph.part_count)
    scores = map_with_progress("Scale search", score, parts, cascade.threads, cascade.progress)
    return ScaleScores(scales, np.array(list(scores)))


def train_pictorial_stage(
    cascade: Cascade, settings: PictorialSettings, after_search: bool
) -> tuple[PictorialStage, dict[str, Any]]:
    """The stage, and a record of the scales that were chosen."""
    volumes = collect_volumes(cascade, settings, after_search)
    spacing_mm, seed = volumes.layout.spacing_mm, int(cascade.rng.integers(2**32))
    sides = settings.sides
    if settings.fixed_scale_mm is not None:
        sides = (2 * int(np.clip(round(settings.fixed_scale_mm / spacing_mm / 2), 1, 24)),)
    scales = candidate_scales(sides, settings.freedom)
    sizes = ", ".join(f"{side * spacing_mm:g}" for side in sides)
    cascade.progress.note(
        f"Pictorial structure: voxels of {spacing_mm:g} mm, patches of {sizes} mm."
    )
    criterion = parse_criterion(settings.criterion)
    scores = score_scales(cascade, volumes.trainer(max(sides), seed), scales, settings.bootstraps)
    chosen = scores.choose(criterion, settings.freedom)

    def learn(without_fold: int | None) -> Structure:
        trainer = volumes.trainer(max(sides), seed, without_fold)
        return trainer.structure(
            [trainer.learn(part, [scales[n]])[0] for part, n in enumerate(chosen)]
        )

    folds = [None, *range(FOLDS)]
    whole, *partial = map_with_progress(
        "Appearance", learn, folds, cascade.threads, cascade.progress
    )
    stage = PictorialStage(volumes.layout, whole, tuple(partial))
    scales_mm = spacing_mm * np.array(scales)
    drawn_mm = scales_mm[scores.choose_per_bootstrap(criterion, settings.freedom)]
    return stage, {
        "scales_mm": scales_mm[chosen].round(4).tolist(),
        "bootstrap_sd_mm": drawn_mm.std(axis=0).round(4).tolist(),
    }


def imitate(cascade: Cascade, stage: PictorialStage) -> None:
    """Give each episode the errors that the stage makes on some real scan that it never saw.

    Matching densely in every episode would take most of the training time.
    """
    anatomy = cascade.anatomy

    def errors_in(episode: Episode) -> Array:
        [found] = stage.run(episode.job, [episode.candidate])
        return (found.points_lps_mm - episode.example.points_lps_mm) @ unit_axes(episode.true_pose)

    errors = np.nan_to_num(list(cascade.visit_some("Matching", errors_in)))
    typical_mm = np.median(np.linalg.norm(errors, axis=2))

    def as_if_matched(episode: Episode) -> Candidate:
        rng, example = episode.rng, episode.example
        drawn = rng.choice(errors) * rng.choice([-1, 1]) + rng.normal(
            0, typical_mm / 3, errors.shape[1:]
        )
        points = example.points_lps_mm + drawn @ unit_axes(episode.true_pose).T
        if example.hidden is not None:
            points[example.hidden] = np.nan
        pose = anatomy.fit_pose(points, episode.true_pose)
        return replace(
            Candidate.at(pose, anatomy), points_lps_mm=or_else(points, anatomy.place(pose))
        )

    cascade.then(as_if_matched)
