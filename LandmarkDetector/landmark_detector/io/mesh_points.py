"""Points that were placed on a mesh in Landmark Editor or Checkpoint, MeshLab, or Amira."""

import re
from xml.etree import ElementTree

from landmark_detector.core.curves import Curve
from landmark_detector.core.errors import LandmarkError, naming
from landmark_detector.io.point_lists import Point, PointList, labelled
from landmark_detector.io.point_numbers import count_of, counted_from_one, fields_of, position_of

_SINGLE = re.compile(r"S(?=\d{3,4}$)")
_OF_CURVE_OR_PATCH = re.compile(r"([CP])(\d{3,4})-(\d{3,4})")


def parse_pts(text: str) -> PointList:
    """A version, a count, and rows such as S000, C000-000 or P000-000 with x, y and z."""
    lines = [(n, line) for n, line in enumerate(text.splitlines(), 1) if line.strip()]
    lines = lines[lines[0][1].strip().lower().startswith("version") :]
    if not lines or not lines[0][1].strip().isdigit():
        raise LandmarkError("not a .pts file of Landmark Editor: it lacks the count of its points")
    if (count := count_of(lines[0][1])) != len(lines) - 1:
        raise LandmarkError(f"it announces {count} points, but {len(lines) - 1} lines follow")
    names, positions = [], []
    for number, line in lines[1:]:
        fields = fields_of(line)
        names.append(" ".join(fields[:-3]))
        with naming(f"line {number}"):
            if any(re.fullmatch(r"-?\d+[.,]\d+", field) for field in fields[:-3]):
                raise LandmarkError("it has more than a name and three numbers")
            positions.append(position_of(fields[-3:]))
    labels = counted_from_one([_SINGLE.sub("", n) if _SINGLE.match(n) else n for n in names])
    points, curves = [], dict[str, list[str]]()
    for label, position in zip(labels, positions, strict=True):
        if found := _OF_CURVE_OR_PATCH.fullmatch(label):
            name = f"{found[1]}{int(found[2]) + 1}"
            points.append(Point(f"{name}-{int(found[3]) + 1}", position, is_semi=True))
            if found[1] == "C":
                curves.setdefault(name, []).append(points[-1].label)
        else:
            points.append(Point(label, position))
    return _on_mesh(points, tuple(Curve(name, tuple(own)) for name, own in curves.items()))


def parse_picked_points(text: str) -> PointList:
    try:
        root = None if "<!ENTITY" in text else ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise LandmarkError(f"not valid XML ({error})") from None
    if root is None or root.tag != "PickedPoints":
        raise LandmarkError("not a file of MeshLab's picked points")
    elements = root.findall("point")
    labels = counted_from_one([element.get("name", "").strip() for element in elements])
    points = []
    for number, (label, element) in enumerate(zip(labels, elements, strict=True), 1):
        with naming(f"point {number}"):
            is_active = element.get("active", "1").strip().lower() not in ("0", "false")
            fields = [element.attrib[axis] for axis in "xyz" if axis in element.attrib]
            points.append(Point(label, position_of(fields) if is_active else None))
    return _on_mesh(points)


def parse_amira(text: str) -> PointList:
    count = re.search(r"(?:define\s+Markers|nMarkers)\s+(\d+)", text)
    sections = re.findall(r"Markers\s*\{\s*float\[3\]\s+Coordinates\d*\s*\}[\s=]*(@\d+)", text)
    if not count or not sections or "BINARY" in text.splitlines()[0].upper():
        raise LandmarkError("not a landmark set that Amira or Avizo saved as ASCII")
    if len(sections) > 1:
        raise LandmarkError(f"it holds {len(sections)} sets of landmarks; save each on its own")
    lines = [line.partition("#")[0].strip() for line in text.splitlines()]
    start = lines.index(sections[0]) + 1 if sections[0] in lines else len(lines)
    points = []
    for number, line in enumerate(lines[start:], start + 1):
        if line.startswith("@"):
            break
        if line:
            with naming(f"line {number}"):
                points.append(Point("", position_of(fields_of(line))))
    if len(points) != count_of(count[1]):
        raise LandmarkError(f"it announces {count[1]} points, but {len(points)} follow")
    return _on_mesh(points)


def _on_mesh(points: list[Point], curves: tuple[Curve, ...] = ()) -> PointList:
    return PointList(labelled(points), is_lps=False, curves=curves, is_of_mesh_file=True)
