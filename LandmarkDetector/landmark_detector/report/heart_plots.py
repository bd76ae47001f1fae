"""The shapes of a volume curve and of a bull's-eye, which the page draws as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, cos, radians, sin

import numpy as np

from landmark_detector.heart.function import CardiacFunction
from landmark_detector.heart.wall import WallSegment

CURVE_WIDTH, CURVE_HEIGHT = 440, 200
_RING_RADII = (100, 74, 48, 22)
# Five stops of viridis, which reads in grey and to the colour-blind.
_COLOURS = np.array([(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)])


@dataclass(frozen=True)
class Line:
    side: str
    """ "lv" or "rv"."""
    dots: list[tuple[float, float, bool]]
    """Each frame's place, and whether it is unsure."""
    band: list[tuple[float, float]]
    """The outline of its margins."""


@dataclass(frozen=True)
class VolumeCurve:
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    x_title: str
    phases: list[tuple[float, str]]


@dataclass(frozen=True)
class Sector:
    path: str
    colour: str
    is_dark: bool
    x: float
    y: float
    text: str
    title: str


@dataclass(frozen=True)
class BullsEye:
    title: str
    top: float
    """The value at the bright end of its scale, which starts at 0."""
    sectors: list[Sector]


def volume_curve(function: CardiacFunction, times_ms: Sequence[float] | None) -> VolumeCurve | None:
    """None for a pair of scans, and where no frame has a volume."""
    frames = function.frames if function.is_cine else ()
    sides = {"rv": [f.right_ventricle for f in frames], "lv": [f.left_ventricle for f in frames]}
    if not (known := [own for side in sides.values() for own in side if own]):
        return None
    times = list(times_ms or range(len(frames)))
    largest = max(own.value + (own.margin90 or 0) for own in known)
    step = next((n for n in (1, 2, 5, 10, 25, 50) if largest <= 6 * n), 100)
    top = step * max(ceil(largest / step), 1)

    def x(number: int) -> float:
        return round(CURVE_WIDTH * (times[number] - min(times)) / (float(np.ptp(times)) or 1), 1)

    def y(ml: float) -> float:
        return round(CURVE_HEIGHT * (1 - max(ml, 0) / top), 1)

    lines = []
    for side, volumes in sides.items():
        own = [(n, volume) for n, volume in enumerate(volumes) if volume]
        dots = [(x(n), y(v.value), frames[n].status in ("doubtful", "absent")) for n, v in own]
        band = [(x(n), y(v.value + (v.margin90 or 0))) for n, v in own]
        band += [(x(n), y(v.value - (v.margin90 or 0))) for n, v in reversed(own)]
        lines.append(Line(side, dots, band))
    return VolumeCurve(
        lines,
        [(x(n), f"{times[n]:.0f}") for n in range(0, len(times), ceil(len(times) / 7))],
        [(y(ml), str(ml)) for ml in range(0, top + 1, step)],
        "Time (ms)" if times_ms else "Frame",
        [(x(n), f"E{phase[4].upper()}") for phase, n in function.phases.items()],
    )


def bulls_eyes(wall: Sequence[WallSegment]) -> list[BullsEye]:
    """Their scales are the same for every patient, so that colours compare."""
    plots = (
        ("Thickness at end-diastole (mm)", 20, ".1f", [own.diastole_mm for own in wall]),
        ("Thickness at end-systole (mm)", 20, ".1f", [own.systole_mm for own in wall]),
        ("Thickening (%)", 120, ".0f", [own.thickening_percent for own in wall]),
    )
    return [
        BullsEye(title, top, [_sector(*own, top, form) for own in zip(wall, values, strict=True)])
        for title, top, form, values in plots
        if any(value is not None for value in values)
    ]


def colour_at(share: float) -> str:
    stops = np.linspace(0, 1, len(_COLOURS))
    return "#" + "".join(f"{round(np.interp(share, stops, own)):02x}" for own in _COLOURS.T)


def _sector(segment: WallSegment, value: float | None, top: float, form: str) -> Sector:
    """As seen from the apex: anterior on top, and on against the clock over the septum."""
    ring, place = divmod(segment.number - 1, 6)
    width = 90 if ring == 2 else 60
    middle, (outer, inner) = 90 + place * width, _RING_RADII[ring : ring + 2]

    def at(radius: float, degrees: float) -> tuple[float, float]:
        return round(radius * cos(radians(degrees)), 1), round(-radius * sin(radians(degrees)), 1)

    a, b, c, d = (
        "{} {}".format(*at(radius, middle + side * width / 2))
        for radius, side in ((outer, -1), (outer, 1), (inner, 1), (inner, -1))
    )
    return Sector(
        f"M{a}A{outer} {outer} 0 0 0 {b}L{c}A{inner} {inner} 0 0 1 {d}Z",
        "#e4e4e4" if value is None else colour_at(value / top),
        value is not None and value < 0.55 * top,
        *at((outer + inner) / 2, middle),
        "" if value is None else format(value, form),
        f"{segment.number} {segment.name}",
    )
