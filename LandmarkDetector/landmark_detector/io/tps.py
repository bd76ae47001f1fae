"""TPS files, as tpsDig, geomorph and MorphoJ exchange them."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

import numpy as np

from landmark_detector.core.curves import Curve
from landmark_detector.core.errors import LandmarkError, naming
from landmark_detector.io.point_lists import ImageAxes, Point, PointList
from landmark_detector.io.point_numbers import count_of, fields_of, position_of
from landmark_detector.io.tables import as_number
from stratified_forest.arrays import Array

_IS_LPS, _LABELS = "LPS mm", "; labels "
_PICTURE = re.compile(r"\.(jpe?g|tiff?|bmp|png|gif)$", re.IGNORECASE)
# geomorph looks for these anywhere in a line.
_KEYWORD = re.compile(r"(lm3?|id|comment)=", re.IGNORECASE)


@dataclass
class _Block:
    line: int
    count: int
    is_closed: bool = False
    positions: list[Array | None] = field(default_factory=list)


@dataclass
class _Specimen:
    blocks: list[_Block]
    """The landmarks, and then each curve."""
    fields: dict[str, str] = field(default_factory=dict)
    axes: int = 0
    """Of each point. Some programs write LM= for three, so the first point decides."""

    @property
    def names(self) -> list[str]:
        image = _PICTURE.sub("", PureWindowsPath(self.fields.get("IMAGE", "")).name)
        own = self.fields.get("ID", "")
        # Beside an image, a number is only tpsDig's count of the specimens.
        return [name for name in (image, "" if image and own.isdigit() else own) if name]


def parse_tps(text: str) -> dict[str, PointList]:
    """By specimen, or under "" if there is only one."""
    specimens = _specimens(text)
    labels = _labels(specimens[0].fields.get("COMMENT", ""))
    lists = [_point_list(specimen, labels) for specimen in specimens]
    if len(lists) == 1:
        return {"": lists[0]}
    uses = Counter(name for own in specimens for name in set(own.names))
    names = [next((name for name in own.names if uses[name] == 1), "") for own in specimens]
    if "" in names:
        line = specimens[names.index("")].blocks[0].line
        raise LandmarkError(f"the specimen at line {line} has no ID or IMAGE of its own")
    return dict(zip(names, lists, strict=True))


def _specimens(text: str) -> list[_Specimen]:
    specimens: list[_Specimen] = []
    for number, line in enumerate(text.splitlines(), 1):
        key, is_field, value = (part.strip() for part in line.partition("="))
        with naming(f"line {number}"):
            if is_field and key.upper() in ("LM", "LM3"):
                axes = 3 if key.upper() == "LM3" else 0
                specimens.append(_Specimen([_Block(number, count_of(value))], axes=axes))
            elif not specimens or not key:
                continue
            elif not is_field:
                fields, own = fields_of(line), specimens[-1]
                own.axes = own.axes or (2 if len(fields) == 2 else 3)
                position = position_of(fields, own.axes)
                # tpsDig marks a missing point so.
                is_missing = position is None or np.all(position[: own.axes] == -1)
                specimens[-1].blocks[-1].positions.append(None if is_missing else position)
            elif key.upper() == "POINTS":
                is_closed = "OUTLINES" in specimens[-1].fields
                specimens[-1].blocks.append(_Block(number, count_of(value), is_closed))
            else:
                specimens[-1].fields[key.upper()] = value
    if not specimens:
        raise LandmarkError("not a TPS file: no line starts with LM3= or LM=")
    for block in (block for own in specimens for block in own.blocks):
        if len(block.positions) != block.count:
            raise LandmarkError(
                f"line {block.line} announces {block.count} points, "
                f"but {len(block.positions)} follow"
            )
    return specimens


def _labels(comment: str) -> list[str]:
    """Those that `tps_text` wrote."""
    with suppress(ValueError, TypeError, RecursionError):
        return [str(label) for label in json.loads(comment.removeprefix(_IS_LPS + _LABELS))]
    return []


def _point_list(specimen: _Specimen, labels: Sequence[str]) -> PointList:
    fixed, *others = specimen.blocks
    if len(labels) != fixed.count:
        labels = [str(n) for n in range(1, fixed.count + 1)]
    curves = tuple(
        Curve(f"C{n}", tuple(f"C{n}-{i}" for i in range(1, own.count + 1)), own.is_closed)
        for n, own in enumerate(others, 1)
    )
    scale, on_image = _scale(specimen), None
    is_lps = specimen.fields.get("COMMENT", "").startswith(_IS_LPS)
    if specimen.axes == 2 and is_lps:
        on_image = ImageAxes("lps")
    elif specimen.axes == 2:
        # With a scale they are pixels. Without one, a program may have applied it already.
        on_image = ImageAxes("", True) if scale == 1 else ImageAxes("px", True, scale)
        scale = 1
    points = tuple(
        Point(label, None if position is None else position * scale)
        for block, own in zip(specimen.blocks, (labels, *(c.labels for c in curves)), strict=True)
        for label, position in zip(own, block.positions, strict=True)
    )
    return PointList(points, is_lps and not on_image, curves, True, tuple(specimen.names), on_image)


def _scale(specimen: _Specimen) -> float:
    text = specimen.fields.get("SCALE") or "1"
    with suppress(ValueError):
        if 0 < (scale := float(text.replace(",", "."))) < 1e9:
            return scale
    line = specimen.blocks[0].line
    raise LandmarkError(f"the specimen at line {line} has the SCALE {text!r}, which is no size")


def tps_name(name: str) -> str:
    return _KEYWORD.sub(r"\1_", " ".join(name.splitlines()))


def tps_text(labels: Sequence[str], specimens: Mapping[str, Array]) -> str:
    return "\n".join(_lines(labels, specimens)) + "\n"


def _lines(labels: Sequence[str], specimens: Mapping[str, Array]) -> Iterator[str]:
    """All points are landmarks here, since geomorph drops those of curves unless it is asked."""
    listed = _LABELS + json.dumps(list(labels)).replace("=", r"\u003d")
    for number, (name, positions) in enumerate(specimens.items()):
        yield f"{'LM3' if positions.shape[1] == 3 else 'LM'}={len(labels)}"
        yield from (" ".join(as_number(x) or "NA" for x in point) for point in positions.tolist())
        # Without a scale before it, geomorph would look for one in a name that holds "SCALE".
        yield from ("SCALE=1.0", f"ID={name}", f"COMMENT={_IS_LPS}{listed * (number == 0)}")
