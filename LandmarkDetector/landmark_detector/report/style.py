"""What the pictures of volumes and of surfaces share."""

import textwrap
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from landmark_detector.core.landmark import Landmark

CAPTION, GAP = 24, 6
BACKGROUND, TRUTH_COLOUR = "#181818", "#ff4040"
COLOURS = {"found": "#35e06f", "doubtful": "#ffb020", "absent": "#a0a0a0"}
COLOURS |= {"corrected": "#4dd8ff", "accepted": "#4dd8ff"}
FONT = ImageFont.load_default(14)
MANY_POINTS = 60
"""Past this, points are drawn smaller, and only the least sure are named or shown close up."""
_LETTER_PIXELS = 7.3


def headed_page(headings: Sequence[str], width: int, height: int) -> tuple[Image.Image, int]:
    """A title and messages above a blank of this size, and the row at which that starts."""
    letters = int(width / _LETTER_PIXELS)
    lines = [(line, n) for n, text in enumerate(headings) for line in textwrap.wrap(text, letters)]
    top = CAPTION * len(lines) + GAP
    page = Image.new("RGB", (width, top + height), BACKGROUND)
    pen = ImageDraw.Draw(page)
    for row, (line, is_message) in enumerate(lines):
        colour = COLOURS["doubtful"] if is_message else "white"
        pen.text((GAP, GAP + row * CAPTION), line, colour, FONT)
    return page, top


def draw_cross(pen: ImageDraw.ImageDraw, x: float, y: float, colour: str, arm: int = 4) -> None:
    for rise in (arm, -arm):
        pen.line([x - arm, y - rise, x + arm, y + rise], colour, arm // 2)


def least_sure_first(landmarks: Sequence[Landmark]) -> list[int]:
    """The numbers of the points that have a place."""
    placed = [n for n, point in enumerate(landmarks) if point.position_lps_mm is not None]
    return sorted(
        placed, key=lambda n: (landmarks[n].status != "doubtful", -(landmarks[n].radius90_mm or 0))
    )
