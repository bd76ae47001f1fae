"""Training stage after stage, each on the errors of those before it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.progress import Progress, map_with_progress
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.candidate import Candidate, Job
from landmark_detector.detection.stage import Stage
from landmark_detector.training.augmentation import augment
from landmark_detector.training.examples import Example
from landmark_detector.training.feature_spaces import Optics
from landmark_detector.training.mean_shape import averaged_over
from landmark_detector.training.sample_table import SampleTable
from landmark_detector.training.settings import Settings
from landmark_detector.training.stack_extension import Grafter
from landmark_detector.training.symmetry import find_symmetry
from stratified_forest import FOLDS, Growth, Plan, Probes
from stratified_forest.arrays import Array

Lesson = TypeVar("Lesson")
_FOLD_DRAWS = 1000
_MANY_EPISODES = 600


@dataclass(frozen=True, eq=False)
class Episode:
    """One augmented scan, as the stages so far would leave it had they never seen its subject."""

    example: Example
    true_pose: Array
    job: Job
    candidate: Candidate
    rng: np.random.Generator


class Cascade:
    """Holds the episodes between stages. Scans are augmented afresh from a seed, never stored."""

    def __init__(
        self,
        examples: Sequence[Example],
        anatomy: Anatomy,
        settings: Settings,
        threads: int,
        progress: Progress,
    ) -> None:
        self.examples, self.anatomy = examples, anatomy
        self.threads, self.progress = threads, progress
        self.rng = np.random.default_rng(settings.seed)
        self.episode_count = len(examples) * settings.copies_for(len(examples))
        # All forests share the folds, so that a subject can be left out of every stage at once.
        self._folds = _draw_folds(examples, self.rng)
        # A mean shape that held the subject would tell later stages how it differs from the rest.
        self._anatomies = [
            averaged_over(anatomy, [e for e in examples if self._folds[e.subject] != fold])
            for fold in range(FOLDS)
        ]
        self._seed = settings.seed
        self._grafter = Grafter(examples, anatomy, self._folds)
        self._symmetry = find_symmetry(anatomy)
        if self._symmetry:
            progress.note(
                "Symmetry: the landmarks pair up left and right, so scans are mirrored too."
            )
        # Fewer scans hold less to learn, and their forests need fewer samples.
        self._sample_share = min(self.episode_count / max(settings.episodes, 1), 1) ** 0.5
        self._candidates: dict[int, Candidate] = {}
        self._pending: list[Callable[[Episode], Candidate]] = []

    def job_for(self, example: Example) -> Job:
        fold = int(self._folds[example.subject])
        return Job(example.scan, self._anatomies[fold], fold=fold)

    def keep_copies(self, most: int) -> None:
        """From now on, visit no more than this many episodes of each case."""
        self.episode_count = min(self.episode_count, most * len(self.examples))

    def then(self, step: Callable[[Episode], Candidate]) -> None:
        """Move every episode on by a step, the next time that it is visited."""
        self._pending.append(step)

    def then_run(self, stage: Stage) -> None:
        self.then(lambda episode: stage.run(episode.job, [episode.candidate])[0])

    def visit(self, task: str, teach: Callable[[Episode], Lesson]) -> Iterable[Lesson]:
        """What each episode teaches, in order."""
        lessons = self._visit(task, teach, self.episode_count, keep=True)
        self._pending = []
        return lessons

    def visit_some(
        self, task: str, teach: Callable[[Episode], Lesson], copies: int = 1
    ) -> Iterable[Lesson]:
        """As `visit`, for so many episodes of each case. The first is without augmentation."""
        count = min(self.episode_count, copies * len(self.examples))
        return self._visit(task, teach, count, keep=False)

    def _visit(
        self, task: str, teach: Callable[[Episode], Lesson], count: int, keep: bool
    ) -> Iterable[Lesson]:
        steps, visit_seed = self._pending, int(self.rng.integers(2**32))

        def visit_one(number: int) -> Lesson:
            episode = self._episode(number, np.random.default_rng([visit_seed, number]))
            for step in steps:
                episode = replace(episode, candidate=step(episode))
            if keep:
                # Views and votes are too large to keep for thousands of episodes.
                self._candidates[number] = replace(episode.candidate, evidence=None, view=None)
            return teach(episode)

        return map_with_progress(task, visit_one, range(count), self.threads, self.progress)

    def table(self, samples: int, probes: int, most: float = math.inf) -> SampleTable:
        most *= min(self.episode_count / _MANY_EPISODES, 1)
        count = round(min(samples * self._sample_share, most))
        return SampleTable(self.episode_count, count, probes)

    def plan(self, probes: Probes, optics: Optics, growth: Growth) -> Plan:
        """For a forest whose trees or members are steps of the task that the caller has started."""
        features = probes.features(optics.lens.channels, self.rng)
        seed = int(self.rng.integers(2**32))
        return Plan(
            probes, features, self._folds, growth, seed, self.threads, self.progress.advance
        )

    def _episode(self, number: int, rng: np.random.Generator) -> Episode:
        example = self.examples[number % len(self.examples)]
        if self._symmetry and number // len(self.examples) % 2:
            example = self._symmetry.mirror(example, self.anatomy)
        if number >= len(self.examples):
            own = np.random.default_rng([self._seed, 1, number])
            example = augment(self._grafter.lengthen(example, own), self.anatomy, own)
        candidate = self._candidates.get(number)
        if candidate is None:
            candidate = Candidate.at(self.anatomy.scan_pose(example.scan), self.anatomy)
        pose = self.anatomy.true_pose(example.points_lps_mm, example.scan)
        return Episode(example, pose, self.job_for(example), candidate, rng)


def _draw_folds(examples: Sequence[Example], rng: np.random.Generator) -> Array:
    """(subjects,) Folds that each leave some subject with every landmark to learn from."""
    subjects = np.array([example.subject for example in examples])
    placed = np.array([~np.isnan(example.points_lps_mm[:, 0]) for example in examples])
    for _ in range(_FOLD_DRAWS):
        folds = rng.permutation(subjects.max() + 1) % FOLDS
        if all(placed[folds[subjects] != fold].any(axis=0).all() for fold in range(FOLDS)):
            return folds
    raise LandmarkError("too many landmarks are placed in only a few subjects each")
