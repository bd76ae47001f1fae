"""Training the pose search."""

from dataclasses import replace

import numpy as np

from landmark_detector.core.geometry import affine, degrees_between, turn_about_z, unit_axes
from landmark_detector.detection.anatomy import HALF_TURN_ABOUT_X, SLICES_REVERSED
from landmark_detector.detection.candidate import Beam, Candidate
from landmark_detector.detection.features import Lens, View, ball
from landmark_detector.detection.stages.pose_search import PoseSearch, Proposer
from landmark_detector.training.augmentation import slight_turn
from landmark_detector.training.cascade import Cascade, Episode
from landmark_detector.training.feature_spaces import Optics
from landmark_detector.training.sample_table import ImageSamples, draw
from landmark_detector.training.settings import ForestSettings
from stratified_forest import FOLDS, BoostedForest, Probes, train_boosted, train_forest
from stratified_forest.arrays import Array

_STEP_DEGREES = 30
_WRONG_DEGREES = 50
_WRONG_TURNS = 6
_FEW_ROTATIONS = 100
_BEAM = Beam(most=5, score_gap=4.0)


def train_pose_search(cascade: Cascade, optics: Optics, judge: ForestSettings) -> PoseSearch:
    proposer = _train_proposer(cascade, optics)
    search = PoseSearch(
        proposer, _train_judge(cascade, proposer, replace(optics, settings=judge)), _BEAM
    )

    def as_if_found(episode: Episode) -> Candidate:
        """Later stages learn from searches that succeeded; a wrong one is dropped, not mended."""
        turn = slight_turn(cascade.anatomy, 0.9 * _STEP_DEGREES, episode.rng)
        centre = episode.true_pose[:3, 3] + episode.rng.normal(0, optics.lens.unit_mm, 3)
        return Candidate.at(affine(unit_axes(episode.true_pose) @ turn, centre), cascade.anatomy)

    cascade.then(as_if_found)
    return search


def _train_proposer(cascade: Cascade, optics: Optics) -> Proposer:
    lens, settings = optics.lens, optics.settings
    rotations = _rotations_to_search(cascade)
    cascade.progress.note(f"Pose search: {len(rotations)} rotations; {optics.describe()}.")
    # Leaving the slices' order to the judge halves the search.
    blind_to = np.array([np.eye(3), SLICES_REVERSED][: 1 + (cascade.anatomy.frame_kind == "stack")])
    probes = optics.draw_probes(cascade.rng)
    table = cascade.table(settings.samples, len(probes))
    every_voxel = np.ones(3, int)
    near = ball(settings.voter_radius / lens.channels.spacing, every_voxel)

    def teach(episode: Episode) -> ImageSamples:
        """Voters near the centre and rightly turned vote. The rest learn to stay silent."""
        rng, centre = episode.rng, episode.true_pose[:3, 3]
        view, truth = _view_and_true_turn(episode, lens)
        right = truth @ slight_turn(cascade.anatomy, _STEP_DEGREES / 2, rng) @ rng.choice(blind_to)
        at_anatomy, anywhere = view.voters_near(centre, near), view.voters(every_voxel)
        third = table.per_image // 3
        anywhere = draw(anywhere, 2 * third, rng)
        gaps = np.linalg.norm(view.offsets_to(centre[None], anywhere)[:, 0], axis=1)
        elsewhere = anywhere[gaps > 1.3 * settings.voter_radius]
        groups = [(right, draw(at_anatomy, third, rng))]
        for turn in draw(rotations, _WRONG_TURNS, rng):
            groups.append((turn, draw(elsewhere, 2 * third // _WRONG_TURNS, rng)))
        voters = np.vstack([voters for _, voters in groups])
        votes = np.arange(len(voters)) < len(groups[0][1])
        offsets = view.offsets_to(centre[None], voters) @ right
        return ImageSamples(episode.example.subject, _read(probes, view, groups), offsets, votes)

    for part in cascade.visit("Pose search: sampling", teach):
        table.add(part)
    # Every tree is asked in every rotation.
    trees = settings.trees if len(rotations) <= _FEW_ROTATIONS else FOLDS
    cascade.progress.start("Pose search: growing trees", trees)
    plan = cascade.plan(probes, optics, settings.growth)
    forest = train_forest(table.samples(), plan, trees)
    return Proposer(lens, forest, rotations.astype(np.float32), blind_to)


def _train_judge(cascade: Cascade, proposer: Proposer, optics: Optics) -> BoostedForest:
    settings, rotations = optics.settings, proposer.turns
    probes = optics.draw_probes(cascade.rng)
    table = cascade.table(settings.samples, len(probes))

    def teach(episode: Episode) -> ImageSamples:
        """The true pose, a little off, against wrong proposals and wrong turns of the truth."""
        rng, quarter = episode.rng, table.per_image // 4
        view, truth = _view_and_true_turn(episode, optics.lens)
        centre = view.to_index(episode.true_pose[:3, 3])
        spacing = optics.lens.channels.spacing

        def near_centre() -> Array:
            return view.nearest_voters(centre + rng.normal(0, 1, (1, 3)) / spacing)

        turned_wrong = degrees_between(rotations, truth) > _WRONG_DEGREES
        turns, centres = proposer.propose(episode.job, view)
        far = np.linalg.norm((centres - centre) * spacing, axis=1) > settings.voter_radius
        mistakes = draw(np.flatnonzero(far | turned_wrong[turns]), 2 * quarter, rng)
        groups = [
            *(
                (truth @ slight_turn(cascade.anatomy, 0.7 * _STEP_DEGREES, rng), near_centre())
                for _ in range(quarter)
            ),
            *((turn, near_centre()) for turn in draw(rotations[turned_wrong], quarter, rng)),
            *((rotations[turns[n]], centres[n : n + 1]) for n in mistakes),
        ]
        is_right = np.arange(len(groups)) < quarter
        no_offsets = np.zeros((len(groups), 0, 3))
        return ImageSamples(
            episode.example.subject, _read(probes, view, groups), no_offsets, is_right
        )

    for part in cascade.visit("Pose judge: sampling", teach):
        table.add(part)
    cascade.progress.start("Pose judge: boosting", FOLDS)
    plan = cascade.plan(probes, optics, settings.growth)
    return train_boosted(table.samples(), plan, settings.boosting)


def _view_and_true_turn(episode: Episode, lens: Lens) -> tuple[View, Array]:
    view = episode.job.view(episode.job.whole_scan(), lens)
    return view, view.pose[:3, :3].T @ unit_axes(episode.true_pose)


def _read(probes: Probes, view: View, groups: list[tuple[Array, Array]]) -> Array:
    """The probes of each group of voters, turned by the group's rotation."""
    frame = view.lens.channels.frame
    return np.vstack([probes.read(view.planes, voters, frame @ turn) for turn, voters in groups])


def _rotations_to_search(cascade: Cascade) -> Array:
    anatomy = cascade.anatomy
    if anatomy.frame_kind == "stack":
        # Nothing in a header says how the slices are turned, or which way they run.
        turns = np.array([turn_about_z(a) for a in np.radians(range(0, 360, _STEP_DEGREES))])
        return np.concatenate([turns, turns @ HALF_TURN_ABOUT_X])
    seen = np.array(
        [unit_axes(anatomy.true_pose(e.points_lps_mm, e.scan)) for e in cascade.examples]
    )
    # A new case may lie farther out than any one case lies from all the others.
    gaps = degrees_between(seen[:, None], seen) + np.diag(np.full(len(seen), 360))
    allowance = 1.5 * gaps.min(axis=1).max() + _STEP_DEGREES / 2
    left, _, right = np.linalg.svd(cascade.rng.normal(size=(20_000, 3, 3)))
    pool = left @ right * np.linalg.det(left @ right)[:, None, None]
    pool = pool[np.min([degrees_between(pool, axes) for axes in seen], axis=0) <= allowance]
    chosen = [np.eye(3)]
    while len(pool := pool[degrees_between(pool, chosen[-1]) > 0.8 * _STEP_DEGREES]):
        chosen.append(pool[np.trace(pool, axis1=1, axis2=2).argmax()])
    return np.array(chosen)
