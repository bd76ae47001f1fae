"""Finding where the anatomy lies and how it is turned, by turning small forests."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from landmark_detector.core.errors import TooLargeError
from landmark_detector.core.geometry import affine
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.candidate import Beam, Candidate, Job
from landmark_detector.detection.features import Lens, View
from stratified_forest import BoostedForest, Forest, Question, Voting, detect, predict
from stratified_forest.arrays import Array, check_array, require

_LEAST_FOREGROUND = 0.2
_PEAKS_PER_ROTATION = 10
_MOST_PROPOSALS = 200
_THOROUGH = 3  # times as many of both
_SECOND_LOOKS = 24
_MIRRORED_LOG_ODDS = -1.5  # most headers are right
_NEIGHBOURS = np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]).astype(np.int32)
_CONVINCING_LOG_ODDS = 1.0
_SIZES = (0.8, 1.0, 1.2)
_NOTHING_PROPOSED = -20.0  # log-odds
_MAX_BALLOTS = 20_000_000
_MAX_ROTATIONS = 20_000


@dataclass(frozen=True, eq=False)
class Proposer:
    """A Hough forest that votes for the anatomy's centre only when it is turned the right way."""

    lens: Lens
    forest: Forest
    rotations: Array
    """(rotations, 3, 3) The anatomy's axes within the scan's frame."""
    blind_to: Array
    """(variants, 3, 3) Further turns or mirrorings that the forest does not tell apart."""

    def __post_init__(self) -> None:
        for turns, most in ((self.rotations, _MAX_ROTATIONS), (self.blind_to, 8)):
            check_array("rotations", turns, (None, 3, 3), (-1.001, 1.001))
            require(0 < len(turns) <= most, "there are no rotations, or too many")
            products = turns @ turns.transpose(0, 2, 1)
            require(np.allclose(products, np.eye(3), atol=1e-3), "a rotation is not orthonormal")
        require(self.forest.landmark_count == 1, "the search forest must vote for one centre")

    @cached_property
    def turns(self) -> Array:
        """Every variant of every rotation."""
        return (self.rotations[:, None] @ self.blind_to).reshape(-1, 3, 3)

    def propose(self, job: Job, view: View, effort: int = 1) -> tuple[Array, Array]:
        """Numbers of `turns` and centre voxels, most voted for first."""
        channels = self.lens.channels
        voters = view.voters(np.ceil(3 / channels.spacing).astype(int))
        if len(voters) * len(self.rotations) > _MAX_BALLOTS:
            raise TooLargeError(
                "the scan is too large for it to search; check the spacing, or crop the scan"
            )
        queries = [
            (self.forest, Question(voters, frame, job.fold))
            for frame in channels.frame @ self.rotations
        ]
        peak_count = effort * _PEAKS_PER_ROTATION
        voting = Voting(1.5 / channels.spacing, _LEAST_FOREGROUND, peak_count=peak_count)
        answers = detect(view.planes, queries, voting, job.threads)
        heights = np.concatenate([answer.heights for answer in answers])
        best = np.argsort(-heights, kind="stable")[: effort * _MOST_PROPOSALS]
        best = best[heights[best] > 0]
        centres = np.concatenate([answer.peaks for answer in answers])[best]
        variants = len(self.blind_to)
        turns = (best // peak_count * variants)[:, None] + np.arange(variants)
        return turns.ravel(), np.repeat(view.nearest_voters(centres), variants, axis=0)


@dataclass(frozen=True, eq=False)
class PoseSearch:
    """Many cheap proposals, ranked by a classifier that was trained on the proposer's mistakes.

    If none convinces, it searches again, for more proposals and at other sizes.
    """

    proposer: Proposer
    judge: BoostedForest
    beam: Beam

    def check(self, anatomy: Anatomy) -> None:
        require(self.judge.output_count == 1, "the search's judge must give one number")
        proposer = self.proposer
        proposer.lens.check_fits(self.judge.trees, proposer.turns)
        proposer.lens.check_fits(
            proposer.forest.trees, proposer.rotations, proposer.forest.patch_size
        )

    def run(self, job: Job, candidates: list[Candidate]) -> list[Candidate]:
        found = self._search(job, 1.0, 1)
        if max((candidate.score for candidate in found), default=-np.inf) < _CONVINCING_LOG_ODDS:
            found = [own for size in _SIZES for own in self._search(job, size, _THOROUGH)]
        if not found:
            return [replace(candidate, score=_NOTHING_PROPOSED) for candidate in candidates]
        return self.beam.narrow(_distinct(found, job.anatomy))

    def _search(self, job: Job, size: float, effort: int) -> list[Candidate]:
        view = job.view(job.whole_scan(size), self.proposer.lens)
        has_pins = not np.isnan(job.pins()).all()
        turns, centres = (
            self._through_pins(job, view) if has_pins else self.proposer.propose(job, view, effort)
        )
        if not len(turns):
            return []
        # One member of the judge is enough for a first look.
        glances = self._log_odds(replace(job, fold=job.fold or 0), view, turns, centres)
        best = np.argsort(-glances, kind="stable")[:_SECOND_LOOKS]
        turns, centres = turns[best], centres[best]
        around = view.nearest_voters((centres[:, None] + _NEIGHBOURS).reshape(-1, 3))
        log_odds = self._log_odds(job, view, np.repeat(turns, len(_NEIGHBOURS)), around)
        axes = view.pose[:3, :3] @ self.proposer.turns[turns]
        scores = log_odds.reshape(len(turns), -1).mean(axis=1)
        scores[np.linalg.det(axes) < 0] += _MIRRORED_LOG_ODDS
        least = scores.max() - max(self.beam.score_gap, 0)
        return [
            Candidate.at(affine(turn, centre), job.anatomy, score)
            for turn, centre, score in zip(axes, view.to_lps(centres), scores.tolist(), strict=True)
            if score >= least
        ]

    def _through_pins(self, job: Job, view: View) -> tuple[Array, Array]:
        """For each turn, the centres that put the mean shape at or near the pins."""
        pinned, turns = ~np.isnan(job.pins()[:, 0]), self.proposer.turns
        arms = view.pose[:3, :3] @ turns @ job.anatomy.mean_shape_mm[pinned].mean(axis=0)
        centres = view.to_index(job.pins()[pinned].mean(axis=0) - arms)
        around = centres[:, None] + 2 * _NEIGHBOURS / view.lens.channels.spacing
        return np.repeat(np.arange(len(turns)), len(_NEIGHBOURS)), view.nearest_voters(
            around.reshape(-1, 3)
        )

    def _log_odds(self, job: Job, view: View, turns: Array, centres: Array) -> Array:
        frames = view.lens.channels.frame @ self.proposer.turns
        used = np.unique(turns)
        queries = [(self.judge, Question(centres[turns == n], frames[n], job.fold)) for n in used]
        log_odds = np.empty(len(turns))
        answers = predict(view.planes, queries, job.threads)
        log_odds[np.argsort(turns, kind="stable")] = np.concatenate(answers)[:, 0]
        return log_odds


def _distinct(candidates: list[Candidate], anatomy: Anatomy) -> list[Candidate]:
    """Drop each candidate whose points lie near those of a better one."""
    ranked = sorted(candidates, key=lambda candidate: -candidate.score)
    points = np.array([candidate.points_lps_mm for candidate in ranked])
    alike = np.linalg.norm(points[:, None] - points, axis=3).mean(axis=2) < 0.55 * anatomy.radius_mm
    kept: list[int] = []
    for number in range(len(ranked)):
        if not alike[number, kept].any():
            kept.append(number)
    return [ranked[number] for number in kept]
