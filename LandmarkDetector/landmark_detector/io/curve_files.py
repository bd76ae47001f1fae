"""Curves and patches that a case keeps in files of their own, as Slicer saves each node."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from landmark_detector.core.labels import number_of
from landmark_detector.io.markups import read_point_list
from landmark_detector.io.point_lists import PointList
from landmark_detector.io.scans import case_key, case_name, suffix_among

_SUFFIXES = (".mrk.json", ".fcsv")
_SEPARATORS = "_-. "
_FRAME = re.compile(r"frame_\d+")


def with_curve_files(
    lists: Mapping[str, tuple[str, PointList]], cases: Collection[str], folder: Path
) -> dict[str, tuple[str, PointList]]:
    """Join CASE_NAME.mrk.json, if it holds only semi-landmarks, and the files in CASE/ to CASE.

    `lists` has the name of the source and the points, by case key.
    """
    joined = dict(lists)
    parts: list[tuple[str, str, str, PointList]] = []
    for key, (source, points) in lists.items():
        if key in cases or not suffix_among(Path(source), _SUFFIXES) or not _is_all_semi(points):
            continue
        owners = [key[:n] for n, mark in enumerate(key) if mark in _SEPARATORS and key[:n] in cases]
        if len(owners) == 1 and (owners[0] not in lists or lists[owners[0]][1].is_lps):
            parts.append((owners[0], _part_name(Path(source), owners[0]), source, points))
            del joined[key]
    for path in sorted(folder.glob("*/[!.]*")):
        key = case_key(path.parent.name)
        if key in cases and suffix_among(path, _SUFFIXES) and not _FRAME.match(path.name):
            parts.append((key, _part_name(path, key), path.name, read_point_list(path)))
    for key, name, source, points in sorted(parts, key=lambda part: _is_all_semi(part[3])):
        source, main = joined.get(key, (source, PointList(())))
        part = _named(points, name)
        whole = replace(main, points=main.points + part.points, curves=main.curves + part.curves)
        joined[key] = source, whole
    return joined


def _is_all_semi(points: PointList) -> bool:
    return bool(points.points) and all(p.label in points.semilandmarks for p in points.points)


def _part_name(path: Path, case: str) -> str:
    stem = case_name(path, _SUFFIXES)
    after_case = re.fullmatch(rf"{re.escape(case)}[{re.escape(_SEPARATORS)}]+(.+)", case_key(stem))
    return stem[-len(after_case[1]) :] if after_case else stem


def _named(points: PointList, name: str) -> PointList:
    """Slicer's labels count the nodes of a session (OC-1, OC_1-1), so the file's name is used."""
    labels = [point.label for point in points.points]
    if not _is_all_semi(points) or len(points.curves) > 1:
        return points
    is_default = all(map(number_of, labels))
    names = {label: f"{name}-{n}" if is_default else label for n, label in enumerate(labels, 1)}
    return PointList(
        tuple(replace(point, label=names[point.label]) for point in points.points),
        curves=tuple(replace(curve.renamed(names), name=name) for curve in points.curves),
    )
