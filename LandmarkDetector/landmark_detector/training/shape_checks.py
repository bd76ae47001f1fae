"""Finding likely mistakes in the training landmarks, by comparing each case with the others."""

import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from landmark_detector.core.geometry import untransform
from landmark_detector.detection.anatomy import Anatomy, fixes_pose
from landmark_detector.training.examples import Example
from stratified_forest.arrays import Array

_OUTLIER_SPREADS = 5.0
_LEAST_OUTLIER = 0.08  # of the anatomy's scale
_SUSPECTS = 8


def find_mistakes(
    names: Sequence[str],
    examples: Sequence[Example],
    labels: Sequence[str],
    anatomy: Anatomy,
    pairs: Sequence[Sequence[str]],
) -> list[str]:
    """One message for each likely swap or outlier."""
    shapes = [_aligned(anatomy, example, example.points_lps_mm) for example in examples]
    typical = np.nanmedian(shapes, axis=0)
    distances = np.linalg.norm(shapes - typical, axis=2)
    spreads = np.maximum(np.nanmedian(distances, axis=0), np.nanmedian(distances))
    limits = np.maximum(_OUTLIER_SPREADS * spreads, _LEAST_OUTLIER * anatomy.scale_mm)
    mirrored = _mirror_order(labels, pairs)

    def misfit(example: Example, order: Array) -> Array:
        shape = _aligned(anatomy, example, example.points_lps_mm[order])
        return np.nan_to_num(np.linalg.norm(shape - typical, axis=1) / limits)

    messages = []
    for name, example in zip(names, examples, strict=True):
        order = np.arange(len(labels))
        misses = misfit(example, order)
        if misses.max() > 1 and _is_mirror_image(anatomy, example, typical, limits, mirrored):
            messages.append(f"case {name}: left and right seem to be swapped throughout")
            continue
        while misses.max() > 1:
            suspects = np.argsort(-misses)[:_SUSPECTS].tolist()
            swaps = [*combinations(suspects, 2), *((n, mirrored[n]) for n in suspects)]
            trials = [(misfit(example, _swapped(order, a, b)), a, b) for a, b in swaps]
            after, a, b = min(trials, key=lambda trial: trial[0].sum())
            if max(after[a], after[b]) > 1 or after.sum() > misses.sum() - 1:
                break
            kind = "left and right " if mirrored[a] == b else ""
            messages.append(
                f"case {name}: {kind}{labels[a]!r} and {labels[b]!r} seem to be swapped"
            )
            order, misses = _swapped(order, a, b), after
        messages += [
            f"case {name}: {labels[n]!r} lies {misses[n] * limits[n]:.3g} mm from its usual place"
            for n in np.flatnonzero(misses > 1).tolist()
        ]
    return messages


def _aligned(anatomy: Anatomy, example: Example, points: Array) -> Array:
    """The points in the anatomy's frame, fitted without the third that fit worst."""
    pose = anatomy.true_pose(points, example.scan)
    for _ in range(2):
        misses = np.linalg.norm(anatomy.place(pose) - points, axis=1)
        if np.isnan(misses).all():
            break
        best = np.where((misses <= np.nanquantile(misses, 0.67))[:, None], points, np.nan)
        pose = anatomy.fit_pose(best, pose) if fixes_pose(best) else pose
    return untransform(pose, points)


def _is_mirror_image(
    anatomy: Anatomy, example: Example, typical: Array, limits: Array, mirrored: Array
) -> bool:
    """Whether the points fit once all pairs are exchanged or, if none are known, once mirrored."""
    has_pairs = np.any(mirrored != np.arange(len(mirrored)))
    points = example.points_lps_mm[mirrored] if has_pairs else example.points_lps_mm * (-1, 1, 1)
    return not np.any(np.linalg.norm(_aligned(anatomy, example, points) - typical, axis=1) > limits)


def _swapped(order: Array, a: int, b: int) -> Array:
    order = order.copy()
    order[[a, b]] = order[[b, a]]
    return order


def _mirror_order(labels: Sequence[str], pairs: Sequence[Sequence[str]]) -> Array:
    """For each label, its partner's number: from `pairs`, or from "left" and "right" in names."""
    numbers = {label.lower(): n for n, label in enumerate(labels)}
    named = [(label, re.sub("left", "right", label)) for label in numbers]
    named += [(label, re.sub(r"(?<![a-z])l(?![a-z\d])", "r", label)) for label in numbers]
    order = np.arange(len(labels))
    for left, right in [*named, *((a.lower(), b.lower()) for a, b in pairs)]:
        if left != right and left in numbers and right in numbers:
            order[numbers[left]], order[numbers[right]] = numbers[right], numbers[left]
    return order
