"""A picture of the points on their scan."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from landmark_detector.evidence import PictorialEvidence
from landmark_detector.geometry import Grid, affine, unit_axes, untransform
from landmark_detector.landmark import Landmark
from landmark_detector.result import Result
from landmark_detector.scan import Scan
from stratified_forest.arrays import Array

_TILE = 300
_CAPTION = 24
_GAP = 6
_COLOURS = {"found": "#35e06f", "doubtful": "#ffb020", "absent": "#a0a0a0"}
_BOX_COLOUR, _PATCH_COLOUR = "#ff6ad5", "#4db8ff"
_FONT = ImageFont.load_default(14)


@dataclass(frozen=True, eq=False)
class _Tile:
    caption: str
    grid: Grid
    landmarks: tuple[Landmark, ...]
    close_up: bool = False
    lines: tuple[tuple[Array, str], ...] = ()
    """Point sets in LPS with their colours: two points are a line, more are boxed."""


def draw_result(result: Result, title: str) -> Image.Image:
    """Three views with every point projected onto them, then the slice through each point."""
    tiles = _plan_tiles(result)
    window = _window(result.scan.sample(tiles[1].grid))
    columns = max(3, round(len(tiles) ** 0.5))
    rows = -(-len(tiles) // columns)
    top = _CAPTION * (1 + len(result.messages)) + _GAP
    cell = (_TILE + _GAP, _TILE + _CAPTION + _GAP)
    page = Image.new("RGB", (columns * cell[0] + _GAP, top + rows * cell[1]), "#181818")
    pen = ImageDraw.Draw(page)
    pen.text((_GAP, _GAP), f"{title}    Circles are 90% radii.", "white", _FONT)
    for line, message in enumerate(result.messages, 1):
        pen.text((_GAP, _GAP + line * _CAPTION), message, _COLOURS["doubtful"], _FONT)
    for number, tile in enumerate(tiles):
        x, y = _GAP + number % columns * cell[0], top + number // columns * cell[1]
        colour = _COLOURS[tile.landmarks[0].status] if tile.close_up else "white"
        page.paste(_draw_tile(result.scan, tile, window), (x, y + _CAPTION))
        pen.text(
            (x, y + 4),
            tile.caption,
            colour,
            _FONT,
            spacing=8,
            stroke_width=1,
            stroke_fill="#181818",
        )
    return page


def _plan_tiles(result: Result) -> list[_Tile]:
    scan, landmarks = result.scan, result.landmarks
    axes = _slice_axes(scan)
    corners = scan.grid.corners_lps_mm
    whole_mm = float(np.ptp(corners @ axes, axis=0)[:2].max())
    points = result.points_lps_mm[~np.isnan(result.points_lps_mm[:, 0])]
    centre = points.mean(axis=0) if len(points) else corners.mean(axis=0)
    span_mm = 1.8 * float(np.ptp(points @ axes, axis=0).max()) if len(points) > 2 else whole_mm
    across, down, normal = axes.T
    middle = corners.mean(axis=0) + normal * (normal @ (centre - corners.mean(axis=0)))
    tiles = [
        _Tile("Whole slice, all points", _plane(middle, across, down, whole_mm), landmarks),
        _Tile("Across the slices, all points", _plane(centre, across, -normal, span_mm), landmarks),
        _Tile(
            "The other way across, all points", _plane(centre, down, -normal, span_mm), landmarks
        ),
    ]
    patches = np.full((len(landmarks), 8, 3), np.nan)
    if isinstance(result.evidence, PictorialEvidence):
        patches = result.evidence.patch_corners_lps_mm(result.points_lps_mm)
        graph = _graph_lines(result.evidence, result.points_lps_mm)
        tiles[1:] = [
            replace(tile, caption="The graph, with each edge's box", lines=graph)
            for tile in tiles[1:]
        ]
    for point, patch in zip(landmarks, patches, strict=True):
        caption, at = f"{point.label}: {point.status}", centre
        if point.position_lps_mm is not None:
            caption, at = f"{caption}, {point.radius90_mm:.2g} mm", np.array(point.position_lps_mm)
        if not np.isnan(patch).any():
            sides = np.linalg.norm(patch[[4, 2, 1]] - patch[0], axis=1)
            caption += "\npatch " + " x ".join(f"{side:.3g}" for side in sides) + " mm"
        plane = _plane(at, across, down, 0.7 * span_mm)
        tiles.append(_Tile(caption, plane, (point,), True, ((patch, _PATCH_COLOUR),)))
    return tiles


def _graph_lines(evidence: PictorialEvidence, points: Array) -> tuple[tuple[Array, str], ...]:
    boxes = [(box, _BOX_COLOUR) for box in evidence.box_corners_lps_mm(points)]
    return (*boxes, *((points[edge], "white") for edge in evidence.structure.graph.edges))


def _slice_axes(scan: Scan) -> Array:
    """Across, down and normal: the scan's own slices if they are thick, else its axial ones."""
    spacing = scan.grid.spacing_mm
    normal = scan.slice_axis if spacing.max() > 2 * np.median(spacing) else 2
    axes = unit_axes(scan.grid.index_to_lps)
    across, down = np.delete(axes, normal, axis=1).T
    # In a sagittal or coronal slice the second axis points to the head, which belongs on top.
    return np.column_stack([across, down if normal == 2 else -down, axes[:, normal]])


def _plane(centre: Array, across: Array, down: Array, span_mm: float) -> Grid:
    linear = np.column_stack([across, down, np.cross(across, down)]) * max(span_mm, 1e-3) / _TILE
    return Grid((_TILE, _TILE, 1), affine(linear, centre - linear[:, :2].sum(axis=1) * _TILE / 2))


def _window(values: Array) -> tuple[float, float]:
    known = values[~np.isnan(values)]
    low, high = np.percentile(known[::7], [1, 99.5]) if known.size else (0, 1)
    return float(low), float(high if high > low else low + 1)


def _draw_tile(scan: Scan, tile: _Tile, window: tuple[float, float]) -> Image.Image:
    shown = [point for point in tile.landmarks if point.position_lps_mm is not None]
    if tile.close_up and not shown:
        return Image.new("RGB", (_TILE, _TILE))
    shades = np.clip((scan.sample(tile.grid)[0] - window[0]) / (window[1] - window[0]), 0, 1)
    image = Image.fromarray((255 * np.nan_to_num(shades)).astype(np.uint8)).convert("RGB")
    pen = ImageDraw.Draw(image)
    for points, colour in tile.lines:
        if not np.isnan(points).any():
            flat = untransform(tile.grid.index_to_lps, points)[:, :2].clip(-1e4, 1e4)
            if len(flat) == 2:
                pen.line(flat.ravel().tolist(), colour)
            else:
                pen.rectangle([*flat.min(axis=0), *flat.max(axis=0)], outline=colour)
    for point in shown:
        x, y, _ = untransform(tile.grid.index_to_lps, np.array(point.position_lps_mm))
        colour = _COLOURS[point.status]
        pen.ellipse((x - 3, y - 3, x + 3, y + 3), colour, "black")
        if tile.close_up and point.radius90_mm:
            radius = min(point.radius90_mm / tile.grid.spacing_mm[0], _TILE)
            pen.ellipse((x - radius, y - radius, x + radius, y + radius), outline=colour)
    return image
