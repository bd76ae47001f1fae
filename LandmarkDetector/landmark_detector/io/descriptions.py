"""Telling, from a markups file alone, which points are a person's and which the detector's.

Slicer keeps a point's description when the point is moved, so ours says where we put it.
SlicerMorph knows a semi-landmark by the description "Semi" and nothing more. There ours goes into
the point's identifier, which Slicer keeps as well.
"""

import re

import numpy as np

from landmark_detector.core.landmark import Landmark
from landmark_detector.io.point_lists import Point
from stratified_forest.arrays import Array

_MARKED_ABSENT = "marked absent"
_BY_A_PERSON = (_MARKED_ABSENT, "corrected at")
_NUMBER = r"(-?\d+(?:\.\d+)?(?:e[+-]\d+)?)"
_OURS = re.compile(
    rf"(found|doubtful|accepted) at LPS {_NUMBER} {_NUMBER} {_NUMBER}(?:; radius90 {_NUMBER})?"
)
_UNMOVED_MM = 2e-3
_SEMI = "Semi"
_SAYS_SEMI = re.compile(r"semi([ _-]?(landmark|lm)s?)?", re.IGNORECASE)


def describe(landmark: Landmark) -> str:
    if landmark.position_lps_mm is None:
        return _MARKED_ABSENT if landmark.pinned else landmark.status
    text = f"{landmark.status} at LPS " + " ".join(f"{x:.3f}" for x in landmark.position_lps_mm)
    return (
        text if landmark.radius90_mm is None else f"{text}; radius90 {landmark.radius90_mm:.3g} mm"
    )


def id_and_description(number: int, landmark: Landmark, *, is_semi: bool) -> tuple[str, str]:
    text = describe(landmark)
    return (f"{number}: {text}", _SEMI) if is_semi else (str(number), text)


def described_point(label: str, position: Array | None, description: str, point_id: str) -> Point:
    """A point from the fields that `id_and_description` fills."""
    if _SAYS_SEMI.fullmatch(description.strip()):
        return Point(label, position, point_id.partition(": ")[2], is_semi=True)
    return Point(label, position, description)


def is_described(point: Point) -> bool:
    """Whether its description is one that `describe` wrote."""
    return bool(_ours(point)) or point.description.startswith(("absent", *_BY_A_PERSON))


def _ours(point: Point) -> re.Match[str] | None:
    return _OURS.match(" ".join(point.description.split()))


def as_landmark(point: Point) -> Landmark:
    """The landmark that was described, or what a person has made of it since."""
    ours = _ours(point)
    if point.position is None:
        was_marked = ours or point.description.startswith(_BY_A_PERSON)
        return Landmark(point.label, "absent", pinned=bool(was_marked))
    x, y, z = point.position.tolist()
    if (
        not ours
        or np.abs(point.position - np.array(ours.group(2, 3, 4), float)).max() > _UNMOVED_MM
    ):
        return Landmark(point.label, "corrected", (x, y, z), pinned=point.may_pin)
    if ours[1] == "accepted":
        return Landmark(point.label, "accepted", (x, y, z), pinned=True)
    radius = float(ours[5]) if ours[5] else None
    return Landmark(point.label, "found" if ours[1] == "found" else "doubtful", (x, y, z), radius)
