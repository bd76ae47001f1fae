"""Point lists for training, and adding them to a data set."""

import json
from itertools import count
from pathlib import Path
from typing import Any

from landmark_detector import Landmark, LandmarkError, add_case, load_dataset, load_description
from landmark_detector.files.atomic import staged_files
from landmark_detector.labels import pair_labels
from LandmarkDetectorLib import markups, volumes
from LandmarkDetectorLib.model_shelf import model_named

_DEFINITIONS = "LandmarkDetector.Definitions"


def template_definitions(template: str) -> dict[str, str]:
    return load_description(template).definitions


def dataset_definitions(folder: Path) -> dict[str, str]:
    dataset = load_dataset(folder)
    return dict.fromkeys(dataset.labels, "") | dataset.about.definitions


def start_list(volume: Any, definitions: dict[str, str]) -> Any:
    """A list with an unplaced point for each landmark."""
    if volume is None:
        raise LandmarkError("Choose a scan first.")
    node = markups.new_point_list(volume, f"{volume.GetName()} training points")
    node.SetAttribute(_DEFINITIONS, json.dumps(definitions))
    for label in definitions:
        markups.index_of(node, label)
    return node


def start_from_model(volume: Any, model_name: str) -> Any:
    """A list that a model has filled in, for a person to check."""
    model = model_named(model_name)
    result = model.detect(volumes.scan_of(volume))
    node = start_list(volume, dict(zip(model.labels, model.definitions, strict=True)))
    markups.write_landmarks(node, volume, result.landmarks)
    return node


def definitions_of(node: Any) -> dict[str, str]:
    return dict(json.loads(node.GetAttribute(_DEFINITIONS) or "{}"))


def add_landmark(node: Any, label: str) -> None:
    if not label.strip():
        raise LandmarkError("Type a name for the landmark.")
    labels = [node.GetNthControlPointLabel(n) for n in range(node.GetNumberOfControlPoints())]
    pair_labels({node.GetName(): [*labels, label.strip()]})
    markups.index_of(node, label.strip())


def add_to_dataset(
    folder: Path, name: str, volume: Any, node: Any, *, overwrite: bool = False
) -> int:
    """Returns how many points were placed."""
    scan = volumes.scan_of(volume)
    # Adding a case is a person's word that its points are right.
    points = [
        Landmark(point.label, "accepted", point.position_lps_mm, pinned=True)
        for point in markups.read_landmarks(node, volume)
        if point.position_lps_mm
    ]
    pair_labels({node.GetName(): [point.label for point in points]})
    add_case(folder, name.strip(), scan, points, overwrite=overwrite)
    if (definitions := definitions_of(node)) and not (folder / "dataset.json").exists():
        with staged_files(folder) as stage:
            (stage / "dataset.json").write_text(json.dumps({"definitions": definitions}, indent=2))
    return len(points)


def new_model_path(folder: Path) -> Path:
    """In the data set's folder, beside the earlier models, which scenes may still refer to."""
    paths = (folder / "models" / f"{folder.name}-{number}.ldmodel" for number in count(1))
    return next(path for path in paths if not path.exists())
