"""Distances and angles between landmarks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.labels import known_labels
from landmark_detector.core.landmark import SIGMAS_PER_RADIUS, Landmark, Status, status_of
from stratified_forest.arrays import Array, require

_ENDS = {"distance": 2, "angle": 3}
_SIGMAS_PER_MARGIN = 1.645


@dataclass(frozen=True)
class Measurement:
    name: str
    kind: Literal["distance", "angle"]
    ends: tuple[tuple[str, ...], ...]
    """Each end is the centre of one or more landmarks. An angle lies at the second."""
    widening: float = 1.0
    """Of the margin, since the landmarks' errors are neither round nor independent."""

    def __post_init__(self) -> None:
        require(len(self.ends) == _ENDS.get(self.kind) and all(self.ends), "bad measurement")
        require(0 < self.widening < 100, "a measurement's widening is out of range")

    @property
    def labels(self) -> set[str]:
        return {label for end in self.ends for label in end}

    @property
    def unit(self) -> str:
        return "mm" if self.kind == "distance" else "degrees"


@dataclass(frozen=True)
class Reading:
    name: str
    unit: str
    status: Status
    """That of its least sure landmark."""
    value: float | None = None
    margin90: float | None = None
    """Nine times in ten, the true value lies within this. None if a person placed every point."""
    ends_lps_mm: tuple[tuple[float, ...], ...] = ()


def measure(
    measurements: Iterable[Measurement], landmarks: Iterable[Landmark]
) -> tuple[Reading, ...]:
    by_label = {point.label: point for point in landmarks}
    return tuple(_read(measurement, by_label) for measurement in measurements)


def _read(measurement: Measurement, by_label: Mapping[str, Landmark]) -> Reading:
    labels = sorted(measurement.labels)
    points = [by_label.get(label, Landmark(label, "absent")) for label in labels]
    status = status_of(points)
    absent = Reading(measurement.name, measurement.unit, "absent")
    if status == "absent":
        return absent
    if any(point.is_guess for point in points):
        return Reading(measurement.name, measurement.unit, "doubtful")
    shares = np.array(
        [[end.count(label) / len(end) for label in labels] for end in measurement.ends]
    )
    ends = shares @ np.array([point.position_lps_mm for point in points])
    if not np.linalg.norm(np.diff(ends, axis=0), axis=1).all():
        return absent
    value, slopes = _distance(ends) if measurement.kind == "distance" else _angle(ends)
    sigmas = np.array([point.radius90_mm or 0 for point in points]) / SIGMAS_PER_RADIUS
    sigma = float(np.linalg.norm(shares.T @ slopes * sigmas[:, None]))
    margin = _SIGMAS_PER_MARGIN * measurement.widening * sigma if sigmas.any() else None
    places = tuple(map(tuple, ends.tolist()))
    return Reading(measurement.name, measurement.unit, status, value, margin, places)


def _distance(ends: Array) -> tuple[float, Array]:
    """The value, and its gradient at each end."""
    length = float(np.linalg.norm(ends[1] - ends[0]))
    return length, np.outer((-1, 1), ends[1] - ends[0]) / length


def _angle(ends: Array) -> tuple[float, Array]:
    arms = ends[[0, 2]] - ends[1]
    normal = np.linalg.svd(arms)[2][2]
    first, last = np.cross(normal, arms) / np.sum(arms**2, axis=1, keepdims=True)
    radians = np.arctan2(np.linalg.norm(np.cross(*arms)), arms[0] @ arms[1])
    return float(np.degrees(radians)), np.degrees([-first, first - last, last])


def parse_measurements(fields: Any) -> tuple[Measurement, ...]:
    """From a description's JSON."""
    if not isinstance(fields, dict):
        raise LandmarkError("'measurements' must map names to distances and angles")
    measurements = []
    for name, own in fields.items():
        try:
            [(kind, listed)] = own.items()
            ends = tuple((end,) if isinstance(end, str) else tuple(end) for end in listed)
            require(isinstance(listed, list), "")
            require(all(isinstance(label, str) for end in ends for label in end), "")
            measurements.append(Measurement(name, kind, ends))
        except (AttributeError, TypeError, ValueError):
            raise LandmarkError(
                f'{name!r}: a measurement is {{"distance": [A, B]}} or {{"angle": [A, B, C]}}'
            ) from None
    return tuple(measurements)


def spelt_as(
    measurements: Iterable[Measurement], labels: Sequence[str], warn: Callable[[str], None]
) -> tuple[Measurement, ...]:
    """With the labels spelt as these are. One that names any other is left out."""
    kept = []
    for own in measurements:
        named = sorted(own.labels)
        spelt = dict(
            zip(named, known_labels(labels, {own.name or "-": named}).popitem()[1], strict=True)
        )
        if unknown := [label for label in named if spelt[label] not in labels]:
            warn(f"the measurement {own.name!r} is left out: there is no landmark {unknown[0]!r}")
        else:
            kept.append(
                replace(own, ends=tuple(tuple(map(spelt.__getitem__, end)) for end in own.ends))
            )
    return tuple(kept)
