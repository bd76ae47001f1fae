"""Landmarks in every frame of a cine."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from os import PathLike
from typing import TypeAlias

import numpy as np
import SimpleITK as sitk

from landmark_detector.errors import LandmarkError
from landmark_detector.files.scans import read_frames
from landmark_detector.geometry import affine, unit_axes
from landmark_detector.heart.beat import key_frames, name_phases, smooth_in_time, turns_of
from landmark_detector.landmark import Points
from landmark_detector.model import Model
from landmark_detector.progress import thread_count
from landmark_detector.result import Result, Solution
from landmark_detector.scan import Frames
from landmark_detector.stages.candidate import Candidate, Job

CineSource: TypeAlias = str | PathLike[str] | sitk.Image | Frames
_SEARCHED_FRAMES = 4
_LEAST_SMOOTHED_FRAMES = 8


@dataclass(frozen=True, eq=False)
class CineResult:
    frames: tuple[Result, ...]
    times_ms: tuple[float, ...] | None
    phases: dict[str, int]
    """For a heart, the numbers of the frames at "end-diastole" and "end-systole"."""

    @property
    def key_frames(self) -> dict[str, Result]:
        """A heart's "_ED" and "_ES", or else the first frame under ""."""
        return {suffix: self.frames[number] for suffix, number in key_frames(self.phases).items()}

    @property
    def messages(self) -> tuple[str, ...]:
        total = len(self.frames)
        counts = Counter(message for frame in self.frames for message in frame.messages)
        return tuple(
            message if count == total else f"In {count} of {total} frames: {message}"
            for message, count in counts.items()
        )


def detect_cine(
    model: Model,
    cine: CineSource,
    *,
    pins: Mapping[int, Points] | None = None,
    threads: int | None = None,
) -> CineResult:
    """`pins` are by frame number. A single volume counts as one frame."""
    if isinstance(cine, sitk.Image):
        cine = Frames.from_image(cine)
    elif not isinstance(cine, Frames):
        cine = read_frames(cine)
    pins, count, threads = pins or {}, len(cine.scans), thread_count(threads)
    if not pins.keys() <= set(range(count)):
        raise LandmarkError(f"there are pins for frames that the scan, with {count}, does not have")
    jobs = [Job(scan, model.anatomy, max(threads // count, 1)) for scan in cine.scans]
    with ThreadPoolExecutor(threads) as pool:
        solutions = _solve_all(model, jobs, lambda solve, some: list(pool.map(solve, some)))
    if count >= _LEAST_SMOOTHED_FRAMES:
        solutions = _steadied(model, solutions, turns_of(cine))
    results = tuple(
        model.result_of(solution, job, pins.get(number, ()))
        for number, (solution, job) in enumerate(zip(solutions, jobs, strict=True))
    )
    return CineResult(results, cine.times_ms, name_phases(results))


def _solve_all(
    model: Model,
    jobs: list[Job],
    each: Callable[[Callable[[Job], Solution], Sequence[Job]], list[Solution]],
) -> list[Solution]:
    """Search a few frames. The best pose starts them all, so none lies the other way up."""
    searched = each(model.solve, jobs[:: -(-len(jobs) // _SEARCHED_FRAMES)])
    if len(searched) == len(jobs):
        return searched
    best = max(searched, key=lambda solution: solution.verdict.merit).candidate
    pose = affine(unit_axes(best.pose), best.pose[:3, 3])
    start = Candidate.at(pose, model.anatomy, best.score)
    is_hopeful = any(solution.verdict.recognised for solution in searched)

    def follow(job: Job) -> Solution:
        followed = model.solve(replace(job, start=start))
        if followed.verdict.recognised or not is_hopeful:
            return followed
        alone = model.solve(job)
        return alone if alone.verdict.recognised else followed

    return each(follow, jobs)


def _steadied(model: Model, solutions: list[Solution], turns: tuple[float, ...]) -> list[Solution]:
    points = np.array([solution.candidate.points_lps_mm for solution in solutions])
    radii = np.array([solution.verdict.radii_mm for solution in solutions])
    seen = np.array([~s.verdict.absent & s.verdict.recognised for s in solutions])
    smooth = smooth_in_time(points, np.where(seen, radii, np.inf), np.array(turns))
    steadied = []
    for solution, own, wanted, radius in zip(solutions, points, smooth, radii, strict=True):
        # A point that its neighbours in time move this far disagrees with them: one is wrong.
        shifts = np.linalg.norm(wanted - own, axis=1)
        verdict = replace(
            solution.verdict,
            radii_mm=np.maximum(radius, shifts),
            doubtful=solution.verdict.doubtful | (shifts > radius),
        )
        pose = model.anatomy.fit_pose(wanted, solution.candidate.pose)
        candidate = replace(solution.candidate, points_lps_mm=wanted, pose=pose)
        steadied.append(replace(solution, candidate=candidate, verdict=verdict))
    return steadied
