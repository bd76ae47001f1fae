"""Sorting a folder's images into stacks of parallel slices, and choosing one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from statistics import median_low
from typing import Any

import numpy as np

from landmark_detector.core.errors import LandmarkError, SeveralSeriesError
from landmark_detector.io.dicom.planes import Plane

_SAME_PLACE_PIXELS = 0.05
_SAME_STEP_PIXELS = 0.002
_WHOLE_STACK = 4  # slices; fewer are a scout, a long-axis view or one breath-hold of a stack
_LEAST_CINE_FRAMES = 3
# From base to apex, the heart points left, forwards and down.
_USUAL_LONG_AXIS = np.array([0.64, -0.6, -0.48])
_SHORT_AXIS_COSINE = np.cos(np.radians(40))
_BY_STAMP = (
    "The frames have no trigger times, and were ordered by their content or acquisition time."
)
_BY_NUMBER = "The frames have no times, so their order is a guess from the images' numbers."


@dataclass(frozen=True, eq=False)
class Slice:
    """One series' images of one place, in the order of time."""

    height_mm: float
    planes: list[Plane]
    had_repeats: bool = False
    order_note: str = ""
    """How the order was found, if not by trigger times."""


@dataclass(frozen=True, eq=False)
class Stack:
    slices: list[Slice]
    """From the lowest along the normal to the highest."""

    @property
    def first(self) -> Plane:
        return self.slices[0].planes[0]

    @property
    def frame_count(self) -> int:
        counts = Counter(len(own.planes) for own in self.slices)
        return max(counts, key=lambda count: (counts[count], count))

    @property
    def is_cine(self) -> bool:
        return self.frame_count >= _LEAST_CINE_FRAMES

    @property
    def series_numbers(self) -> list[int]:
        return sorted({own.planes[0].series_number for own in self.slices})

    def describe(self) -> str:
        first, normal, numbers = self.first, np.abs(self.first.normal), self.series_numbers
        lie = ("sagittal", "coronal", "axial")[normal.argmax()] if normal.max() > 0.9 else "oblique"
        spacing = np.median(np.diff([own.height_mm for own in self.slices]))
        text = f"{first.modality}, {len(self.slices)} {lie} slices of "
        text += f"{first.size[0]} x {first.size[1]}, {spacing:.3g} mm apart"
        text += f", {self.frame_count} frames" * (self.frame_count > 1)
        return text + f", from series {numbers[0]} to {numbers[-1]}" * (len(numbers) > 1)


def find_stacks(planes: Iterable[Plane]) -> dict[str, Stack]:
    """By the name that a user chooses one with: its first series' number, or 5.1 and 5.2."""
    stacks = [
        stack
        for alike in _parallel(planes)
        for own in _passes(alike)
        for stack in _stacks_among(own)
    ]
    stacks = sorted((s for s in stacks if len(s.slices) > 1), key=lambda s: s.series_numbers)
    totals, seen = Counter(s.series_numbers[0] for s in stacks), Counter[int]()
    named = {}
    for stack in stacks:
        number = stack.series_numbers[0]
        seen[number] += 1
        named[f"{number}.{seen[number]}" if totals[number] > 1 else str(number)] = stack
    return named


def choose_stack(
    stacks: dict[str, Stack], series: str | None, why_not: Callable[[str], str]
) -> str:
    """`why_not` tells why a series is not among the stacks."""
    if series in stacks:
        return series
    if not stacks:
        raise LandmarkError(why_not(series) if series else "no DICOM images here make a 3D volume")
    fitting = stacks if series else _fitting(stacks)
    if len(fitting) == 1 and not series:
        return next(iter(fitting))
    choices = {name: stack.describe() for name, stack in fitting.items()}
    echoes = {name: stack.first.echo_ms for name, stack in fitting.items() if stack.first.echo_ms}
    if len(set(echoes.values())) > 1:
        choices |= {name: f"{choices[name]}, echo at {ms:g} ms" for name, ms in echoes.items()}
    listed = "; ".join(f"{name} ({text})" for name, text in choices.items())
    opening = why_not(series) if series else "several series fit"
    error = SeveralSeriesError(f"{opening}; choose with --series among {listed}")
    error.choices = choices
    raise error


def _fitting(stacks: dict[str, Stack]) -> dict[str, Stack]:
    """Narrow the choice by each wish in turn that leaves something."""

    def narrow(wish: Callable[[Stack], object]) -> dict[str, Stack]:
        return {name: stack for name, stack in stacks.items() if wish(stack)} or stacks

    stacks = narrow(lambda s: len(s.slices) >= _WHOLE_STACK)
    stacks = narrow(lambda s: "LOCALIZER" not in s.first.image_type)
    if len({stack.first.study for stack in stacks.values()}) > 1:
        return stacks
    stacks = narrow(lambda s: s.first.modality != "other")
    stacks = narrow(lambda s: s.first.is_magnitude)
    if all(stack.first.modality == "MR" for stack in stacks.values()):
        stacks = narrow(lambda s: s.is_cine)
        stacks = narrow(lambda s: abs(s.first.normal @ _USUAL_LONG_AXIS) > _SHORT_AXIS_COSINE)
    return narrow(lambda s: "DERIVED" not in s.first.image_type)


def _parallel(planes: Iterable[Plane]) -> Iterable[list[Plane]]:
    """Groups of images that differ only in place and time."""
    kinds: dict[object, list[list[Plane]]] = defaultdict(list)
    for plane in planes:
        marks = plane.image_type & {"LOCALIZER", "DERIVED"}
        groups = kinds[plane.study, plane.modality, plane.size, plane.contrast, marks]
        tolerance = _SAME_STEP_PIXELS * np.abs(plane.steps_mm).max()
        for group in reversed(groups):
            if np.abs(group[0].steps_mm - plane.steps_mm).max() < tolerance:
                group.append(plane)
                break
        else:
            groups.append([plane])
    return (group for groups in kinds.values() for group in groups)


def _passes(planes: list[Plane]) -> Iterable[list[Plane]]:
    """A CT series may pass over one region twice. In MR, such passes interleave into one stack."""
    if planes[0].modality != "CT" or planes[0].time is not None:
        return [planes]
    passes: dict[tuple[str, str], list[Plane]] = defaultdict(list)
    for plane in planes:
        passes[plane.series, plane.acquisition].append(plane)
    normal = planes[0].normal
    spans = [np.ptp([p.origin_lps_mm @ normal for p in own]) for own in (planes, *passes.values())]
    return passes.values() if sum(spans[1:]) > 1.3 * spans[0] else [planes]


def _stacks_among(planes: list[Plane]) -> Iterable[Stack]:
    normal, pixel_mm = planes[0].normal, float(np.linalg.norm(planes[0].steps_mm[0]))
    heights = np.array([plane.origin_lps_mm for plane in planes]) @ normal
    order = np.argsort(heights, kind="stable")
    places = np.split(
        order, 1 + np.flatnonzero(np.diff(heights[order]) > _SAME_PLACE_PIXELS * pixel_mm)
    )
    by_series: dict[tuple[int, str], list[Slice]] = defaultdict(list)
    for place in places:
        here: dict[tuple[int, str], list[Plane]] = defaultdict(list)
        for plane in (planes[number] for number in place):
            here[plane.series_number, plane.series].append(plane)
        for key, own in here.items():
            by_series[key].append(Slice(float(heights[place[0]]), own))

    series = [_in_time(by_series[key]) for key in sorted(by_series)]
    for is_cine in (False, True):
        alike = [stack for stack in series if stack.is_cine == is_cine]
        whole = [stack for stack in alike if len(stack.slices) >= _WHOLE_STACK]
        if not is_cine or any(_overlap(a, b) for a, b in combinations(whole, 2)):
            yield from whole
            alike = [stack for stack in alike if stack not in whole]
        yield from _joined(alike)


def _age(plane: Plane) -> tuple[int, int]:
    return plane.instance_number, plane.frame


def _in_time(slices: list[Slice]) -> Stack:
    """Order each place's images in time, and keep only the latest of those that repeat."""

    def distinct(own: Slice, key: Callable[[Plane], Any]) -> Slice:
        by_age = sorted(own.planes, key=_age)
        latest = {key(plane): plane for plane in by_age}
        had_repeats = own.had_repeats or len(latest) < len(by_age)
        return Slice(own.height_mm, [latest[k] for k in sorted(latest)], had_repeats)

    usual = median_low(len(own.planes) for own in slices)
    slices = [_last_take(own) if len(own.planes) > usual else own for own in slices]
    timed = Stack([distinct(own, lambda plane: (plane.time or 0,)) for own in slices])
    if timed.frame_count > 1 or all(len(own.planes) == 1 for own in slices):
        return timed
    # With no clock in the headers, a series that passes over every place again is still a cine.
    counted = Stack([distinct(own, _age) for own in slices])
    ordered, note = counted, _BY_NUMBER
    for clock in range(len(counted.first.stamps)):
        key = partial(_stamp, clock)
        stamped = Stack([distinct(own, key) for own in slices])
        pairs = zip(stamped.slices, counted.slices, strict=True)
        if stamped.is_cine and all(len(a.planes) >= len(b.planes) for a, b in pairs):
            ordered, note = stamped, _BY_STAMP
            break
    if not ordered.is_cine:
        return Stack([distinct(own, lambda _: 0) for own in slices])
    return Stack([replace(own, order_note=note) for own in ordered.slices])


def _stamp(clock: int, plane: Plane) -> str:
    return plane.stamps[clock]


def _last_take(own: Slice) -> Slice:
    """Where a breath-hold was repeated, the clock starts again."""
    by_age = sorted(own.planes, key=_age)
    times = np.array([plane.time or 0 for plane in by_age])
    takes = np.split(np.arange(len(times)), 1 + np.flatnonzero(np.diff(times) < 0))
    if len(takes) == 1 or any(np.ptp(times[take]) < 0.6 * np.ptp(times) for take in takes):
        return own
    return Slice(own.height_mm, [by_age[number] for number in takes[-1]], had_repeats=True)


def count_stragglers(stack: Stack, planes: Iterable[Plane]) -> int:
    """Slices that would lengthen the stack, but are of another size."""
    first, heights = stack.first, [own.height_mm for own in stack.slices]
    gap, normal = np.median(np.diff(heights)), first.normal
    kind = first.study, first.contrast, first.image_type
    alike = [
        plane.origin_lps_mm @ normal
        for plane in planes
        if (plane.study, plane.contrast, plane.image_type) == kind
        and (plane.time is None) == (first.time is None)
        and abs(plane.normal @ normal) > 0.999
    ]
    next_to_an_end = [h for h in alike if 0.7 < max(heights[0] - h, h - heights[-1]) / gap < 1.3]
    return len({round(height / gap) for height in next_to_an_end})


def _overlap(first: Stack, second: Stack) -> bool:
    low = max(first.slices[0].height_mm, second.slices[0].height_mm)
    return low <= min(first.slices[-1].height_mm, second.slices[-1].height_mm)


def _joined(pieces: Sequence[Stack]) -> Iterable[Stack]:
    """A slice that was taken again replaces the first. If most were, they make a second stack."""
    takes: dict[float, list[Slice]] = defaultdict(list)
    for own in (own for piece in pieces for own in piece.slices):
        takes[own.height_mm].append(own)
    places = [takes[height] for height in sorted(takes)]
    passes = median_low(map(len, places)) if places else 0
    for number in range(passes - 1):
        yield Stack([own[number] for own in places if len(own) >= passes])
    if passes:
        last = ((own[-1], len(own) > passes) for own in places)
        yield Stack([replace(s, had_repeats=s.had_repeats or again) for s, again in last])
