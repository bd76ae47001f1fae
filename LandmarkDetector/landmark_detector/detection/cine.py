"""Landmarks in every frame of a cine."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import affine, unit_axes
from landmark_detector.core.landmark import Points
from landmark_detector.core.progress import thread_count
from landmark_detector.core.scan import Frames
from landmark_detector.detection.candidate import Candidate, Context
from landmark_detector.detection.model import Model
from landmark_detector.detection.result import Result, Solution
from landmark_detector.detection.smoothing import smooth_in_time, turns_of

_SEARCHED_FRAMES = 4
_LEAST_SMOOTHED_FRAMES = 8


def detect_frames(
    model: Model, cine: Frames, pins: Mapping[int, Points] | None, threads: int | None
) -> tuple[Result, ...]:
    """`pins` are by frame number."""
    pins, count, threads = pins or {}, len(cine.scans), thread_count(threads)
    if not pins.keys() <= set(range(count)):
        raise LandmarkError(f"there are pins for frames that the scan, with {count}, does not have")
    contexts = [Context(scan, model.anatomy, max(threads // count, 1)) for scan in cine.scans]
    with ThreadPoolExecutor(threads) as pool:
        solutions = _solve_all(model, contexts, lambda solve, some: list(pool.map(solve, some)))
    if count >= _LEAST_SMOOTHED_FRAMES:
        solutions = _steadied(model, solutions, turns_of(cine))
    return tuple(
        model.result_of(solution, context, pins.get(number, ()))
        for number, (solution, context) in enumerate(zip(solutions, contexts, strict=True))
    )


def _solve_all(
    model: Model,
    contexts: list[Context],
    each: Callable[[Callable[[Context], Solution], Sequence[Context]], list[Solution]],
) -> list[Solution]:
    """Search a few frames. The best pose starts them all, so none lies the other way up."""
    searched = each(model.solve, contexts[:: -(-len(contexts) // _SEARCHED_FRAMES)])
    if len(searched) == len(contexts):
        return searched
    best = max(searched, key=lambda solution: solution.verdict.score).candidate
    pose = affine(unit_axes(best.pose), best.pose[:3, 3])
    start = Candidate.at(pose, model.anatomy, best.log_odds)
    is_hopeful = any(solution.verdict.recognised for solution in searched)

    def follow(context: Context) -> Solution:
        followed = model.solve(replace(context, start=start))
        if followed.verdict.recognised or not is_hopeful:
            return followed
        alone = model.solve(context)
        return alone if alone.verdict.recognised else followed

    return each(follow, contexts)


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
