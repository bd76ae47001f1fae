"""Which of a data set's points are semi-landmarks, and the curves that all its cases share."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from landmark_detector.core.curves import Curve, evenly_spaced
from landmark_detector.core.errors import LandmarkError, naming, some_of
from landmark_detector.core.labels import folded, known_labels
from landmark_detector.core.landmark import Landmark, pin_at, positions_of, status_of
from landmark_detector.io.descriptions import as_landmark
from landmark_detector.io.point_lists import PointList, is_unnamed

_RANGE = re.compile(r"(\d{1,5})\s*-\s*(\d{1,5})")
_FIELDS = "'semilandmarks' or 'curves'"


@dataclass(frozen=True)
class SharedPoints:
    landmarks: dict[str, tuple[Landmark, ...]]
    """Each case's placed points."""
    curves: tuple[Curve, ...]
    semilandmarks: frozenset[str]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Trace:
    """A curve as one case has it."""

    case: str
    curve: Curve
    points: tuple[Landmark | None, ...]


def parse_semilandmarks(field: object) -> tuple[str, ...]:
    """The field of a dataset.json. Ranges stay as they are until the labels are known."""
    return _entries(field, """'semilandmarks' must list labels or ranges, as in ["52-400"]""")


def parse_curves(field: object) -> tuple[Curve, ...]:
    complaint = (
        """'curves' must map names to labels or ranges, as in {"midline": ["52-60"], """
        """"orbit": {"points": ["61-80"], "closed": true}}"""
    )
    if not isinstance(field, dict):
        raise LandmarkError(complaint)
    curves = []
    for name, given in field.items():
        parts = given if isinstance(given, dict) else {"points": given}
        is_closed = parts.get("closed", False)
        if set(parts) - {"points", "closed"} or not isinstance(is_closed, bool):
            raise LandmarkError(complaint)
        curves.append(Curve(name, _entries(parts.get("points"), complaint), is_closed))
    return tuple(curves)


def _entries(field: object, complaint: str) -> tuple[str, ...]:
    entries = field.split(",") if isinstance(field, str) else field
    if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
        raise LandmarkError(complaint)
    return tuple(filter(None, map(str.strip, entries)))


def share_points(
    lists: Mapping[str, PointList],
    labels: Mapping[str, Sequence[str]],
    listed: Sequence[str] = (),
    listed_curves: Sequence[Curve] = (),
) -> SharedPoints:
    """Give every case the same curves. `labels` has the common name of each placed point.

    A label is a semi-landmark if any case or the data set's description says so.
    """
    placed: dict[str, dict[str, Landmark]] = {}
    marked: set[str] = set()
    groups: list[list[_Trace]] = []
    for case, own in lists.items():
        names = dict(zip((label for label, _ in own.placed), labels[case], strict=True))
        points = {
            point.label: replace(as_landmark(point), label=names[point.label])
            for point in own.points
            if point.position is not None
        }
        placed[case] = {point.label: point for point in points.values()}
        marked.update(names[label] for label in own.semilandmarks if label in names)
        for curve in own.curves:
            trace = _Trace(case, curve.renamed(names), tuple(map(points.get, curve.labels)))
            if any(trace.points):
                _group_of(trace, groups).append(trace)
    curves = {}
    for group in groups:
        curve = _shared_curve(group, placed)
        is_taken = curve.name in curves
        name = f"{curve.name} of {group[0].case}" if is_taken else curve.name
        curves[name] = replace(curve, name=name)

    known = list(dict.fromkeys(chain(*placed.values())))
    for curve in listed_curves:
        curves[curve.name] = replace(curve, labels=_expanded(curve.labels, known))
    named = [*_expanded(listed, known), *chain(*(curve.labels for curve in curves.values()))]
    strays = list(dict.fromkeys(label for label in named if label not in known))
    kept = (replace(c, labels=tuple(p for p in c.labels if p in known)) for c in curves.values())
    return SharedPoints(
        {case: tuple(points.values()) for case, points in placed.items()},
        tuple(curve for curve in kept if len(curve.labels) > 1),
        frozenset(marked.union(named).intersection(known)),
        (f"Labels in {_FIELDS} without a landmark: {some_of(strays)}",) * bool(strays),
    )


def _group_of(trace: _Trace, groups: list[list[_Trace]]) -> list[_Trace]:
    """The same curve in earlier cases: it has most of the same labels, or else the same name."""
    name, labels = folded(trace.curve.name), set(trace.curve.labels)
    free = [group for group in groups if group[-1].case != trace.case]
    for group in free:
        theirs = set(group[0].curve.labels)
        if 2 * len(labels & theirs) > min(len(labels), len(theirs)) + 1 or labels == theirs:
            return group
    for group in free:
        if folded(group[0].curve.name) == name and not is_unnamed(trace.curve):
            return group
    groups.append([])
    return groups[-1]


def _shared_curve(group: Sequence[_Trace], placed: Mapping[str, dict[str, Landmark]]) -> Curve:
    """The first case's curve. The other cases' points in `placed` are made to match it."""
    first = group[0]
    alike = [trace.points for trace in group if len(trace.points) == len(first.points)]
    labels = [next((p.label for p in place if p), "") for place in zip(*alike, strict=True)]
    for trace in group[1:]:
        own = {point.label for point in trace.points if point}
        if len(trace.points) == len(labels) and own <= set(labels):
            continue
        with naming(f"case {trace.case}"):
            points = _resampled(trace, first)
            for label in own:
                placed[trace.case].pop(label, None)
            for label, point in zip(labels, points, strict=True):
                if label in placed[trace.case]:
                    raise LandmarkError(
                        f"{label!r} lies on the curve {first.curve.name!r} in case {first.case}, "
                        "but not here"
                    )
                if label and point:
                    placed[trace.case][label] = replace(point, label=label)
    return replace(first.curve, labels=tuple(filter(None, labels)))


def _resampled(trace: _Trace, first: _Trace) -> Sequence[Landmark | None]:
    count, points = len(first.points), [point for point in trace.points if point]
    if len(trace.points) == count:
        return trace.points
    if len(points) < max(len(trace.points), 2):
        raise LandmarkError(
            f"the curve {trace.curve.name!r} has {len(trace.points)} points where case "
            f"{first.case} has {count}, and too few of them are placed to resample it"
        )
    positions = evenly_spaced(positions_of(points), count, is_closed=first.curve.is_closed)
    status, is_pinned = status_of(points), all(point.pinned for point in points)
    return [replace(pin_at("", p), status=status, pinned=is_pinned) for p in positions]


def _expanded(entries: Sequence[str], known: Sequence[str]) -> tuple[str, ...]:
    """With each range written out, and each label spelt as the data set spells it."""
    labels: list[str] = []
    for entry in entries:
        if entry not in known and (ends := _RANGE.fullmatch(folded(entry))):
            start, stop = int(ends[1]), int(ends[2])
            step = 1 if start <= stop else -1
            labels += map(str, range(start, stop + step, step))
        else:
            labels.append(entry)
    others = list(dict.fromkeys(label for label in labels if label not in known))
    names = dict(zip(others, known_labels(known, {_FIELDS: others})[_FIELDS], strict=True))
    return tuple(dict.fromkeys(names.get(label, label) for label in labels))
