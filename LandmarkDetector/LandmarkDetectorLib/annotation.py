"""Point lists for training, and adding them to a data set."""

import json
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import slicer

from landmark_detector import (
    Landmark,
    LandmarkError,
    load_dataset,
    load_description,
    template_names,
)
from landmark_detector.cohort.adding import add_own_case
from landmark_detector.core.curves import Curve
from landmark_detector.core.errors import some_of
from landmark_detector.core.labels import pair_labels
from landmark_detector.core.landmark import in_plane_of, pin_at
from landmark_detector.io.atomic import staged_files
from landmark_detector.io.scans import as_file_name
from LandmarkDetectorLib import curves, layers, markups, meshes, scan_nodes
from LandmarkDetectorLib.model_shelf import model_named
from LandmarkDetectorLib.spaces import PatientSpace

_DEFINITIONS = "LandmarkDetector.Definitions"


def template_definitions(template: str) -> dict[str, str]:
    return load_description(template).definitions


def start_list(volume: Any, definitions: dict[str, str]) -> Any:
    """A list with an unplaced point for each landmark."""
    node = markups.new_point_list(
        scan_nodes.required(volume), f"{volume.GetName()} training points"
    )
    node.SetAttribute(_DEFINITIONS, json.dumps(definitions))
    for label in definitions:
        markups.index_of(node, label)
    layers.hide_unless_shown(node)
    return node


def start_from_dataset(volume: Any, folder: Path) -> Any:
    dataset = load_dataset(folder)
    node = start_list(volume, dict.fromkeys(dataset.labels, "") | dataset.about.definitions)
    curves.set_semilandmarks(node, dataset.curves, dataset.semilandmarks)
    return node


def start_from_model(volume: Any, model_name: str) -> tuple[Any, tuple[str, ...]]:
    """A list that a model has filled in, for a person to check, and what the model has to say."""
    model, space = model_named(model_name), PatientSpace(scan_nodes.required(volume))
    result = model.detect(space.scan())
    node = start_list(volume, dict(zip(model.labels, model.definitions, strict=True)))
    markups.write_landmarks(node, volume, space.to_own(result.landmarks))
    curves.set_semilandmarks(node, result.curves, result.semilandmarks)
    return node, result.messages


def definitions_of(node: Any) -> dict[str, str]:
    return dict(json.loads(node.GetAttribute(_DEFINITIONS) or "{}"))


def add_landmark(node: Any, label: str) -> None:
    if not label.strip():
        raise LandmarkError("Type a name for the landmark.")
    labels = [node.GetNthControlPointLabel(n) for n in range(node.GetNumberOfControlPoints())]
    pair_labels({node.GetName(): [*labels, label.strip()]})
    markups.index_of(node, label.strip())


def add_semilandmarks(node: Any, volume: Any, source: Any) -> int:
    """Copy a curve's or a patch's points into the list, in place of any of that name before."""
    if source is None or source is node or curves.is_drawn(source):
        raise LandmarkError("Choose a curve that you drew, or a list of a patch's points.")
    name, is_curve = source.GetName().strip(), source.IsA("vtkMRMLMarkupsCurveNode")
    places = [
        p.position_lps_mm for p in markups.read_landmarks(source, volume) if p.position_lps_mm
    ]
    if len(places) < 1 + is_curve:
        raise LandmarkError(f"{name} has too few points.")
    labels = tuple(f"{name}-{number}" for number in range(1, len(places) + 1))
    semi = curves.semilandmarks_of(node)
    older = {label for label in semi if label.rpartition("-")[0] == name}
    others = [p.label for p in markups.read_landmarks(node, None) if p.label not in older]
    pair_labels({node.GetName(): [*others, *labels]})
    with slicer.util.NodeModify(node):
        for label in older.difference(labels):
            node.RemoveNthControlPoint(markups.index_of(node, label))
        pins = (scan_nodes.on_surface(volume, pin) for pin in map(pin_at, labels, places))
        markups.write_landmarks(node, volume, pins)
    if not markups.has_had_owner(node):
        markups.set_owner(node, volume)
    lines = [curve for curve in curves.curves_of(node) if curve.name != name]
    lines += [Curve(name, labels, source.IsA("vtkMRMLMarkupsClosedCurveNode"))] * is_curve
    curves.set_semilandmarks(node, lines, (semi - older).union(labels))
    source.SetDisplayVisibility(False)  # From now on it is the copies that count.
    return len(labels)


def landmarks_in(node: Any, volume: Any) -> tuple[Landmark, ...]:
    """In the volume's frame. A point that only a transform has moved is nobody's correction."""
    return tuple(
        point if own.status == "corrected" else replace(own, position_lps_mm=point.position_lps_mm)
        for point, own in zip(
            markups.read_landmarks(node, volume), markups.read_landmarks(node, None), strict=True
        )
    )


def add_to_dataset(
    folder: Path,
    name: str,
    volume: Any,
    node: Any,
    *,
    overwrite: bool = False,
    is_checked: bool = False,
) -> int:
    """Returns how many points were placed. `is_checked` is a person's word that all are right."""
    space = PatientSpace(scan_nodes.required(volume))
    scan = space.scan()
    if node.GetNodeReferenceID(markups.VOLUME) not in (None, volume.GetID()):
        raise LandmarkError(f"{node.GetName()} was made for another scan.")
    points = [
        Landmark(point.label, "accepted", point.position_lps_mm, pinned=True)
        if is_checked and not point.pinned
        else point
        for point in (in_plane_of(scan.grid, p) for p in space.from_own(landmarks_in(node, volume)))
        if point.position_lps_mm
    ]
    if doubted := [point.label for point in points if point.status == "doubtful"]:
        raise LandmarkError(
            f"Some points are doubtful ({some_of(doubted)}). Move them, or check them and tick "
            "All checked."
        )
    pair_labels({node.GetName(): [point.label for point in points]})
    add_own_case(
        folder,
        as_file_name(name),
        scan,
        points,
        curves=curves.curves_of(node),
        semilandmarks=curves.semilandmarks_of(node),
        overwrite=overwrite,
    )
    if (definitions := definitions_of(node)) and not (folder / "dataset.json").exists():
        # The template brings its measurements along.
        alike = [own for own in template_names() if template_definitions(own) == definitions]
        about = {**({"template": alike[0]} if alike else {}), "definitions": definitions}
        with staged_files(folder) as stage:
            (stage / "dataset.json").write_text(json.dumps(about, indent=2))
    return len(points)


def new_model_path(folder: Path) -> Path:
    """In the data set's folder, beside the earlier models, which scenes may still refer to."""
    paths = (folder / "models" / f"{folder.name}-{number}.ldmodel" for number in count(1))
    return next(path for path in paths if not path.exists())


class ListFollower:
    """Moves a volume's training lists along when the volume is put under another transform."""

    def __init__(self, volume: Any) -> None:
        self._volume = volume
        self._parent, self._place = volume.GetTransformNodeID(), _own_place(volume)
        self._observer = volume.AddObserver(volume.TransformModifiedEvent, self._follow)

    def close(self) -> None:
        self._volume.RemoveObserver(self._observer)

    def _follow(self, *_event: object) -> None:
        parent, place = self._volume.GetTransformNodeID(), _own_place(self._volume)
        # A hardened volume has not moved in the world, so neither must its points.
        if place == self._place:
            for node in markups.point_lists_in(self._volume):
                if node.GetAttribute(_DEFINITIONS) and node.GetTransformNodeID() == self._parent:
                    node.SetAndObserveTransformNodeID(parent)
                    curves.draw(node)
        self._parent, self._place = parent, place


def _own_place(scan: Any) -> object:
    """Changes when a transform is hardened."""
    return meshes.stamp(scan) if meshes.is_mesh(scan) else scan_nodes.index_to_lps(scan).tolist()
