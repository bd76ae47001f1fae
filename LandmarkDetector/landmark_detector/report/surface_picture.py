"""Pictures of points on their surface."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from landmark_detector.core.curves import Curve
from landmark_detector.core.errors import some_of
from landmark_detector.core.landmark import Landmark, positions_of
from landmark_detector.core.surface import Surface
from landmark_detector.report.style import (
    COLOURS,
    GAP,
    MANY_POINTS,
    TRUTH_COLOUR,
    draw_cross,
    headed_page,
    least_sure_first,
)
from landmark_detector.report.surface_views import SurfaceView, surface_views
from stratified_forest.arrays import Array

_WIDTH = 600
_LABEL_FONT = ImageFont.load_default(12)
_CURVE_COLOUR = "#ff6ad5"
_MOST_NAMED = 12


def draw_on_surface(
    surface: Surface,
    landmarks: Sequence[Landmark],
    headings: Sequence[str],
    curves: Sequence[Curve] = (),
) -> Image.Image:
    """Six sides, each with the points that can be seen from there."""
    absent = [point.label for point in landmarks if point.position_lps_mm is None]
    headings = [f"{headings[0]}    Circles are the 90% radii of doubtful points.", *headings[1:]]
    headings += [f"Absent: {some_of(absent)}"] * bool(absent)
    views = surface_views(surface, _WIDTH)
    return _page(
        [[draw_view(view, landmarks, curves) for view in ends] for ends in views], headings
    )


def draw_surface_errors(
    surface: Surface, landmarks: Sequence[Landmark], truth_lps_mm: Array
) -> Image.Image:
    """The four long sides, with a line from each point to the true one."""
    sides = surface_views(surface, _WIDTH)[:2]
    return _page(
        [[draw_misses(own, landmarks, truth_lps_mm) for own in ends] for ends in sides], []
    )


def draw_misses(
    view: SurfaceView, landmarks: Sequence[Landmark], truth_lps_mm: Array
) -> Image.Image:
    tile, points = draw_view(view, landmarks, ()), positions_of(landmarks)
    pen, shown = ImageDraw.Draw(tile), view.shows(truth_lps_mm)
    for true, found in zip(
        view.pixels(truth_lps_mm[shown]), view.pixels(points[shown]), strict=True
    ):
        if not np.isnan(found[0]):
            pen.line([*true, *found], "white")
        draw_cross(pen, true[0], true[1], TRUTH_COLOUR, 3)
    return tile


def _page(rows: list[list[Image.Image]], headings: Sequence[str]) -> Image.Image:
    height = sum(row[0].height + GAP for row in rows)
    page, top = headed_page(headings, 2 * _WIDTH + 3 * GAP, height)
    for row in rows:
        for column, tile in enumerate(row):
            page.paste(tile, (GAP + column * (_WIDTH + GAP), top))
        top += row[0].height + GAP
    return page


def draw_view(
    view: SurfaceView, landmarks: Sequence[Landmark], curves: Sequence[Curve]
) -> Image.Image:
    image = Image.fromarray((255 * view.shades).astype(np.uint8)).convert("RGB")
    pen, points = ImageDraw.Draw(image), positions_of(landmarks)
    at, is_shown = view.pixels(points), view.shows(points)
    numbers = {point.label: n for n, point in enumerate(landmarks) if is_shown[n]}
    for curve in curves:
        for ends in pairwise(curve.labels + curve.labels[: curve.is_closed]):
            if numbers.keys() >= set(ends):
                pen.line([*at[numbers[ends[0]]], *at[numbers[ends[1]]]], _CURVE_COLOUR)
    on_curves = {label for curve in curves for label in curve.labels[1:-1]}
    shown = [n for n in least_sure_first(landmarks) if is_shown[n]]
    is_crowded = sum(point.label not in on_curves for point in landmarks) > MANY_POINTS
    pixels_per_mm = np.linalg.norm(view.lps_to_pixels[0, :3])
    for n in reversed(shown):
        point, colour = landmarks[n], COLOURS[landmarks[n].status]
        size = 2 if is_crowded or point.label in on_curves else 4
        pen.ellipse([*(at[n] - size), *(at[n] + size)], colour, "black" if size > 2 else None)
        if point.status == "doubtful" and point.radius90_mm and size > 2:
            radius = min(point.radius90_mm * pixels_per_mm, _WIDTH)
            pen.ellipse([*(at[n] - radius), *(at[n] + radius)], outline=colour)
    named = [n for n in shown if landmarks[n].label not in on_curves]
    taken = [(*(at[n] - 3), *(at[n] + 3)) for n in named if not is_crowded]
    for n in named[: _MOST_NAMED if is_crowded else None]:
        _write_label(pen, landmarks[n], at[n], taken)
    return image


def _write_label(
    pen: ImageDraw.ImageDraw, point: Landmark, at: Array, taken: list[tuple[float, ...]]
) -> None:
    """On the first side of its point that is free, or not at all."""
    for anchor, shift in (("lm", (7, 0)), ("rm", (-7, 0)), ("mb", (0, -7)), ("mt", (0, 7))):
        place, text = tuple(at + shift), " ".join(point.label.split())
        box = left, top, right, bottom = pen.textbbox(place, text, _LABEL_FONT, anchor)
        if not any(left < r and lt < right and top < b and t < bottom for lt, t, r, b in taken):
            colour = COLOURS[point.status] if point.status == "doubtful" else "white"
            pen.text(place, text, colour, _LABEL_FONT, anchor, stroke_width=1, stroke_fill="black")
            taken.append(box)
            return
