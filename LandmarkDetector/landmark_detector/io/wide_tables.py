"""Tables with one row for each specimen, as R and MorphoJ take them."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence

from landmark_detector.core.errors import LandmarkError, naming
from landmark_detector.io.point_lists import TO_LPS, ImageAxes, Point, PointList
from landmark_detector.io.point_numbers import MISSING, position_of
from landmark_detector.io.tables import as_number, as_text, from_text, table_text
from stratified_forest.arrays import Array

_AXIS_LAST = re.compile(r"(?P<label>.+)[_. ](?P<axis>[lpsraxyz])", re.IGNORECASE)
_AXIS_FIRST = re.compile(r"(?P<axis>[xyz])[_. ]?(?P<label>\d+)", re.IGNORECASE)
_ON_IMAGE = {"LP": ImageAxes("lps"), "XY": ImageAxes()}


def wide_csv(labels: Sequence[str], specimens: Mapping[str, Array]) -> str:
    return table_text(("case", *_columns(labels, specimens)), _rows(specimens, "NA"))


def morphoj_text(labels: Sequence[str], specimens: Mapping[str, Array]) -> str:
    header = ["ID", *_columns(list(map(morphoj_name, labels)), specimens)]
    return "".join("\t".join(row) + "\n" for row in (header, *_rows(specimens, str(MISSING))))


def morphoj_name(name: str) -> str:
    """MorphoJ ends a field at a tab, a comma or a semicolon, and knows no quotation marks."""
    return re.sub(r'[\x00-\x1f,;"]', "_", name)


def _columns(labels: Sequence[str], specimens: Mapping[str, Array]) -> list[str]:
    axes = "lps"[: max((positions.shape[1] for positions in specimens.values()), default=3)]
    return [as_text(f"{label}_{axis}") for label in labels for axis in axes]


def _rows(specimens: Mapping[str, Array], missing: str) -> Iterator[list[str]]:
    for name, positions in specimens.items():
        yield [as_text(name), *(as_number(x) or missing for x in positions.ravel().tolist())]


def parse_wide_table(text: str) -> dict[str, PointList]:
    """By specimen. Empty unless the header has a name, then two or three columns for each point."""
    for delimiter in "\t,;":
        rows = csv.reader(io.StringIO(text.lstrip("\r\n"), newline=""), delimiter=delimiter)
        header = [from_text(cell.strip()) for cell in next(rows)]
        labels, axes = max(_layout(header[1:], 3), _layout(header[1:], 2))
        if labels:
            break
    else:
        return {}
    lists: dict[str, PointList] = {}
    signs, count = TO_LPS.get(axes, 1), len(axes)
    for number, row in enumerate(rows, 2):
        if not any(cells := [cell.strip() for cell in row]):
            continue
        with naming(f"row {number}"):
            if len(cells) != len(header):
                raise LandmarkError(f"it has {len(cells)} fields, and the header {len(header)}")
            if not (name := from_text(cells[0])) or name in lists:
                raise LandmarkError("the specimen has no name of its own")
            positions = (
                position_of(cells[n : n + count], count) for n in range(1, len(cells), count)
            )
            points = tuple(
                Point(label, None if position is None else position * signs)
                for label, position in zip(labels, positions, strict=True)
            )
            lists[name] = PointList(points, axes in TO_LPS, on_image=_ON_IMAGE.get(axes))
    return lists


def _layout(columns: Sequence[str], count: int) -> tuple[list[str], str]:
    """The labels, and so many axes, such as LPS or XY."""
    matches = (_AXIS_LAST.fullmatch(cell) or _AXIS_FIRST.fullmatch(cell) for cell in columns)
    found = [(match["label"], match["axis"].upper()) for match in matches if match]
    labels, axes = (
        [label for label, _ in found[::count]],
        "".join(axis for _, axis in found[:count]),
    )
    is_regular = found == [(label, axis) for label in labels for axis in axes]
    is_wide = is_regular and len(found) == len(columns) and axes in (*TO_LPS, "XYZ", *_ON_IMAGE)
    return (labels if is_wide else []), axes
