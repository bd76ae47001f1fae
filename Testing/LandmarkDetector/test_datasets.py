import json

import numpy as np
import pytest

from landmark_detector import Landmark, LandmarkError, load_dataset
from landmark_detector.files.markups import read_markups, write_markups
from phantoms import write_points


@pytest.mark.parametrize("seed", range(5))
def test_markups_survive_writing_and_reading(seed, tmp_path):
    positions = np.random.default_rng(seed).normal(0, 200, (3, 3))
    labels = ["apex", 'Spitze "ä", 心', "=1+1"]
    placed = [
        Landmark(n, "found", tuple(p), 3.0) for n, p in zip(labels, positions.tolist(), strict=True)
    ]
    write_markups(tmp_path / "a.mrk.json", (*placed, Landmark("gone", "absent")))
    points = read_markups(tmp_path / "a.mrk.json")
    assert list(points) == labels
    np.testing.assert_allclose(list(points.values()), positions, atol=1e-4)


def test_ras_and_micrometres_become_lps_millimetres(tmp_path):
    path = tmp_path / "a.mrk.json"
    write_points(path, {"a": (1000, 2000, 3000)}, coordinateSystem="RAS", coordinateUnits="um")
    path.write_text(path.read_text(), encoding="utf-16")
    np.testing.assert_allclose(read_markups(path)["a"], (-1, -2, 3))


@pytest.mark.parametrize(
    ("points", "complaint"),
    [
        ([{"label": "a", "position": [0, 0, 0]}] * 2, "two points have the label 'a'"),
        ([{"label": "a", "position": [0, 0]}], "three finite numbers"),
        ([{"label": "a", "position": [0, 0, float("nan")]}], "three finite numbers"),
        ([{"position": [0, 0, 0]}], "no label"),
        (7, "not a Slicer markups file"),
    ],
)
def test_bad_markups_name_their_fault(points, complaint, tmp_path):
    (tmp_path / "a.mrk.json").write_text(json.dumps({"markups": [{"controlPoints": points}]}))
    with pytest.raises(LandmarkError, match=complaint):
        read_markups(tmp_path / "a.mrk.json")


def flat_folder(folder, names):
    for name in names:
        (folder / f"{name}.nii.gz").touch()
        write_points(folder / f"{name}.mrk.json", {"a": (0, 0, 0)})
    return folder


def test_visits_are_one_subject_but_bare_numbers_are_not(tmp_path):
    names = ["p1_ED", "p1_ES", "q", "q_visit2", "pt_1", "pt_2"]
    subjects = {
        case.name: case.subject for case in load_dataset(flat_folder(tmp_path, names)).cases
    }
    assert subjects == dict(zip(names, ["p1", "p1", "q", "q", "pt_1", "pt_2"], strict=True))


def test_dataset_json_gives_subjects_and_definitions(tmp_path):
    about = {"subjects": {"x": "twin", "y": "twin"}, "definitions": {"a": "The tip"}}
    (flat_folder(tmp_path, "xy") / "dataset.json").write_text(json.dumps(about))
    dataset = load_dataset(tmp_path)
    assert {case.subject for case in dataset.cases} == {"twin"}
    assert dataset.about.definitions == {"a": "The tip"}


@pytest.mark.parametrize("lost", ["y.nii.gz", "y.mrk.json"])
def test_an_unpaired_file_is_named(lost, tmp_path):
    (flat_folder(tmp_path, "xy") / lost).unlink()
    with pytest.raises(LandmarkError, match=r"cases without .*: y$"):
        load_dataset(tmp_path)
