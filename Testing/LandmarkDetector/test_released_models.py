"""The files in released/models were trained on phantoms by the release that their name gives."""

import json
from pathlib import Path

import pytest

from landmark_detector import load_model, save_model
from probe_scans import probe_scans

MODELS = sorted((Path(__file__).parents[1] / "released" / "models").glob("*.ldmodel"))


def answers_of(result):
    points = {p.label: (p.status, p.position_lps_mm, p.radius90_mm) for p in result.landmarks}
    return points | {own.name: (own.status, own.value, own.margin90) for own in result.measurements}


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_a_released_model_gives_its_released_answers(path, saved_again, tmp_path):
    model, expected = load_model(path), json.loads(path.with_suffix(".json").read_text())
    if saved_again:
        save_model(model, tmp_path / "again")
        model = load_model(tmp_path / "again")

    assert model.description == "Five balls."
    assert model.definitions[model.labels.index("top")] == "The centre of the top ball."
    assert model.segment_names == {1: "large ball"}
    assert model.training["cases"] == 8
    for name, (image, pins) in probe_scans(stack="stack" in path.stem).items():
        result = model.detect(image, pins=pins)
        answers, is_recognised = answers_of(result), result.unpinned.verdict.recognised
        assert answers.keys() == expected[name].keys()
        for label, (status, place, radius) in expected[name].items():
            if not is_recognised and status == "doubtful":
                # Such a scan keeps its points, but gets no radii and no measurements.
                place, radius = (place if label in model.labels else None), None
            near = [pytest.approx(number, abs=1e-3) for number in (place, radius)]
            assert list(answers[label]) == [status, *near], f"{label} in the scan {name!r}"
