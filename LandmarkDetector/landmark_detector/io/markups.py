"""Reading points from any supported file, and writing Slicer's markups (.mrk.json)."""

import csv
import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from landmark_detector.core.curves import Curve
from landmark_detector.core.errors import LandmarkError, naming, some_of
from landmark_detector.core.geometry import Grid
from landmark_detector.core.labels import folded, kept_apart
from landmark_detector.core.landmark import Landmark, Position
from landmark_detector.core.scan import Scan
from landmark_detector.io.descriptions import (
    as_landmark,
    described_point,
    id_and_description,
    is_described,
)
from landmark_detector.io.fcsv import parse_fcsv
from landmark_detector.io.image_points import parse_coordinate_pairs
from landmark_detector.io.json_text import parse_json
from landmark_detector.io.mesh_points import parse_amira, parse_picked_points, parse_pts
from landmark_detector.io.point_frames import in_frame_of
from landmark_detector.io.point_lists import (
    TO_LPS,
    TO_MM,
    Point,
    PointList,
    is_blank,
    labelled,
    read_text,
)
from landmark_detector.io.point_tables import parse_point_table
from landmark_detector.io.scans import typed_case_key
from landmark_detector.io.tps import parse_tps
from landmark_detector.io.wide_tables import parse_wide_table
from stratified_forest.arrays import Array

_PARSERS = {
    ".fcsv": parse_fcsv,
    ".pts": parse_pts,
    ".pp": parse_picked_points,
    ".landmarkascii": parse_amira,
}
ONE_CASE_SUFFIXES = (".mrk.json", *_PARSERS)
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tps")
"""Of files that may hold many cases."""
MARKUPS_SUFFIXES = (*ONE_CASE_SUFFIXES, ".json", *TABLE_SUFFIXES)
_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/"
    "Schema/markups-schema-v1.0.3.json#"
)
_CURVE_KINDS = ("Curve", "ClosedCurve")
_COPY = "A copy; correct it in the point list."


def read_point_lists(path: Path) -> dict[str, PointList]:
    """By case for a table that names cases; otherwise one list, under ""."""
    try:
        suffix = path.suffix.lower()
        if path.is_file() and suffix not in MARKUPS_SUFFIXES:
            raise LandmarkError(
                "save the points as .mrk.json, .fcsv, .csv, .tsv, .tps, .pts, .pp or .landmarkAscii"
            )
        text = read_text(path)
        if suffix in _PARSERS:
            return {"": _PARSERS[suffix](text)}
        if suffix == ".tps":
            return parse_tps(text)
        if suffix in TABLE_SUFFIXES:
            return parse_wide_table(text) or parse_coordinate_pairs(text) or parse_point_table(text)
        return {"": _parse_json(text)}
    except OSError as error:
        raise LandmarkError(f"{path}: {error.strerror}") from error
    except (LandmarkError, csv.Error) as error:
        raise LandmarkError(f"{path}: {error}") from None


def read_point_list(path: Path, case: str = "") -> PointList:
    return _list_of(path, read_point_lists(path), case)


def _list_of(path: Path, lists: Mapping[str, PointList], case: str) -> PointList:
    key = typed_case_key(case)
    fitting = [name for name in lists if not (case and name) or typed_case_key(name) == key]
    fitting = fitting or [n for n in lists if key in map(typed_case_key, lists[n].aliases)]
    if len(fitting) > 1:
        raise LandmarkError(f"{path}: the table holds several cases ({some_of(fitting)}); keep one")
    if not fitting:
        others = f", only for {some_of(list(lists))}" if lists else ""
        raise LandmarkError(f"{path}: the table has no points for {case or 'any case'}{others}")
    return lists[fitting[0]]


def read_landmarks(
    path: str | PathLike[str], case: str = "", grid: Scan | Grid | None = None
) -> tuple[Landmark, ...]:
    """With their statuses and radii. A file that names no frame needs its scan, or that grid."""
    path = Path(path)
    return tuple(map(as_landmark, _in_lps(path, read_point_list(path, case), grid).points))


def read_markups(path: Path, case: str = "", grid: Scan | Grid | None = None) -> dict[str, Array]:
    """One case's placed points by label, in LPS millimetres."""
    return _placed(path, read_point_list(path, case), grid)


def read_named_list(path: Path, names: Sequence[str], grid: Scan | Grid) -> PointList:
    """In LPS. A file of several cases gives the first of these names that it has."""
    lists = read_point_lists(path)
    keys = {typed_case_key(name) for case, own in lists.items() for name in (case, *own.aliases)}
    case = next((name for name in names if typed_case_key(name) in keys), names[-1])
    return _in_lps(path, _list_of(path, lists, case if len(lists) > 1 else ""), grid)


def placed_landmarks(points: PointList) -> list[Landmark]:
    """Each with the status that its file gives it."""
    return [as_landmark(point) for point in points.points if point.position is not None]


def _placed(path: Path, points: PointList, grid: Scan | Grid | None) -> dict[str, Array]:
    placed: dict[str, Array] = {}
    for label, position in _in_lps(path, points, grid).placed:
        if placed.setdefault(label, position) is not position:
            raise LandmarkError(f"{path}: two points have the label {label!r}")
    return placed


def _in_lps(path: Path, points: PointList, grid: Scan | Grid | None) -> PointList:
    with naming(path):
        return in_frame_of(points, grid)


def _parse_json(text: str) -> PointList:
    try:
        markups = parse_json(text)["markups"]
        lists = [
            (own.get("type", "Fiducial").strip(), str(own.get("name") or ""), list(_points_of(own)))
            for own in markups
        ]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise LandmarkError("not a Slicer markups file") from error
    listed = labelled([p for kind, _, points in lists if kind == "Fiducial" for p in points])
    positions = {point.label: point.position for point in listed}
    shapes = [
        (kind, name, points, _is_copy(kind, points, positions))
        for kind, name, points in lists
        if kind != "Fiducial"
    ]
    drawn = _drawn_points([(kind, own) for kind, _, own, is_copy in shapes if not is_copy], listed)
    if shapes and len(shapes) == len(lists) and not drawn:
        raise LandmarkError(f"it holds a {shapes[0][0]!r}, and no points")
    curves, counts, remaining = [], Counter[str](), iter(drawn)
    for kind, name, points, is_copy in shapes:
        counts[kind] += 1
        own = points if is_copy else list(islice(remaining, len(points)))
        if kind in _CURVE_KINDS and own:
            labels = tuple(point.label for point in own)
            curves.append(Curve(name or f"{kind}_{counts[kind]}", labels, kind == "ClosedCurve"))
    return PointList(listed + drawn, curves=tuple(curves))


def _is_copy(kind: str, points: Sequence[Point], listed: Mapping[str, Array | None]) -> bool:
    """Whether it is a curve that only joins up points of the point list."""
    return (
        kind in _CURVE_KINDS
        and bool(listed)
        and all(
            point.description == _COPY
            or (
                point.label in listed
                and np.array_equal(np.array(point.position), np.array(listed[point.label]))
            )
            for point in points
        )
    )


def _drawn_points(
    shapes: Sequence[tuple[str, list[Point]]], listed: Sequence[Point]
) -> tuple[Point, ...]:
    """Of curves, lines and their like. One without a label of its own is named as Curve_2-1."""
    taken = {"", *(folded(point.label) for point in listed)}
    counts: Counter[str] = Counter()
    labels = []
    for kind, points in shapes:
        counts[kind] += 1
        for n, point in enumerate(points, 1):
            label = f"{kind}_{counts[kind]}-{n}" if folded(point.label) in taken else point.label
            taken.add(folded(label))
            labels.append(label)
    labels = kept_apart(labels, [point.label for point in listed if point.position is not None])
    # In a result, L-1 is an end of someone's ruler, and no correction.
    may_pin = not any(map(is_described, listed))
    drawn = (point for _, points in shapes for point in points)
    return tuple(
        replace(point, label=label, may_pin=may_pin)
        for point, label in zip(drawn, labels, strict=True)
    )


def _points_of(markup: Any) -> Iterable[Point]:
    system, units = markup.get("coordinateSystem", "LPS"), markup.get("coordinateUnits", "mm")
    unit = units[0] if isinstance(units, list) else units
    if system not in TO_LPS or unit not in TO_MM:
        raise LandmarkError(f"coordinates must be LPS or RAS, in mm or um, not {system} {unit}")
    for point in markup.get("controlPoints", []):
        label = str(point.get("label") or "").strip()
        position, status = None, point.get("positionStatus", "defined").strip().lower()
        if status not in ("defined", "undefined", "preview", "missing"):
            raise LandmarkError(f"{status!r} is not a position status")
        if status == "defined" and _has_position(point.get("position")):
            try:
                position = np.array(point["position"], float)
            except (ValueError, TypeError):
                raise LandmarkError(f"the position of {label!r} is not three numbers") from None
            if position.shape == (3,):
                position *= TO_LPS[system] * TO_MM[unit]
        description, point_id = (str(point.get(key, "")) for key in ("description", "id"))
        yield described_point(label, position, description, point_id)


def _has_position(position: object) -> bool:
    cells = position if isinstance(position, list) and len(position) == 3 else [position]
    return not all(is_blank(str(cell)) for cell in cells)


def write_markups(
    path: Path,
    landmarks: Iterable[Landmark],
    curves: Sequence[Curve] = (),
    semilandmarks: Collection[str] = (),
) -> None:
    path.write_text(markups_text(landmarks, curves, semilandmarks), encoding="utf-8")


def markups_text(
    landmarks: Iterable[Landmark], curves: Sequence[Curve] = (), semilandmarks: Collection[str] = ()
) -> str:
    """One list of all points, which is all that SlicerMorph's GPA reads, and then each curve."""
    landmarks = list(landmarks)
    listed = (
        _control_point(point.label, point.position_lps_mm, *texts)
        for point, texts in zip(
            landmarks, point_texts(landmarks, curves, semilandmarks), strict=True
        )
    )
    markups = [_markup("Fiducial", listed)]
    positions = {point.label: point.position_lps_mm for point in landmarks}
    for curve in curves:
        copies = (
            _control_point(label, positions.get(label), str(n), _COPY)
            for n, label in enumerate(curve.labels, 1)
        )
        markups.append(_markup(_CURVE_KINDS[curve.is_closed], copies, name=curve.name, locked=True))
    return json.dumps({"@schema": _SCHEMA, "markups": markups}, indent=2, ensure_ascii=False) + "\n"


def revised_markups(path: Path, landmarks: Iterable[Landmark]) -> str:
    """The text for these points, with the curves and semi-landmarks that the file has now."""
    try:
        older = read_point_list(path)
    except LandmarkError:
        older = PointList(())
    return markups_text(landmarks, older.curves, older.semilandmarks)


def point_texts(
    landmarks: Iterable[Landmark], curves: Sequence[Curve], semilandmarks: Collection[str]
) -> list[tuple[str, str]]:
    """Each point's identifier and description."""
    semi = set(semilandmarks).union(*(curve.labels for curve in curves))
    return [id_and_description(n, p, is_semi=p.label in semi) for n, p in enumerate(landmarks, 1)]


def _markup(kind: str, points: Iterable[object], **fields: object) -> dict[str, object]:
    frame = {"coordinateSystem": "LPS", "coordinateUnits": "mm"}
    return {"type": kind, **fields, **frame, "controlPoints": list(points)}


def _control_point(
    label: str, position: Position | None, point_id: str, description: str
) -> dict[str, object]:
    point = {"id": point_id, "label": label, "description": description}
    if position is None:
        # SlicerMorph's GPA needs the field, and 0, 0, 0 could pass for a place.
        return {**point, "position": "", "positionStatus": "missing"}
    return {**point, "position": list(position), "positionStatus": "defined"}
