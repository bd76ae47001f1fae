"""Curves and patches in markups and in data sets."""

import json

import numpy as np
import pytest
import SimpleITK as sitk

from landmark_detector import Landmark, LandmarkError, load_dataset, read_landmarks, read_pins
from landmark_detector.cli import main
from landmark_detector.core.curves import Curve, evenly_spaced
from landmark_detector.io.export import export_points
from landmark_detector.io.markups import read_point_list, revised_markups, write_markups

FOUND = (
    *(Landmark(str(n), "found", (n, 2.0, 3.0), 0.5) for n in range(1, 5)),
    Landmark("5", "absent"),
    Landmark("6", "doubtful", (6.0, 2.0, 3.0), 2.0),
)
RIM = Curve("rim", ("3", "4", "5"), is_closed=True)


def markup(kind, prefix, xs, description=""):
    points = [
        {"label": f"{prefix}-{n}", "position": [x, 1, 1], "description": description}
        for n, x in enumerate(xs, 1)
    ]
    return {"type": kind, "controlPoints": points}


def dataset_of(folder, cases, files, **about):
    (folder / "images").mkdir(parents=True)
    for case in cases:
        sitk.WriteImage(sitk.Image(12, 12, 12, sitk.sitkUInt8), folder / "images" / f"{case}.nrrd")
    for name, markups in files.items():
        path = folder / "landmarks" / f"{name}.mrk.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"markups": markups}))
    (folder / "dataset.json").write_text(json.dumps(about))
    return load_dataset(folder)


def test_curves_follow_one_list_of_all_points_and_each_point_is_read_once(tmp_path):
    write_markups(path := tmp_path / "a.mrk.json", FOUND, [RIM], {"6"})
    listed, rim = json.loads(path.read_text())["markups"]
    assert [p["description"] == "Semi" for p in listed["controlPoints"]] == [0, 0, 1, 1, 1, 1]
    assert (rim["type"], rim["name"], rim["locked"]) == ("ClosedCurve", "rim", True)
    assert read_landmarks(path) == FOUND
    assert read_point_list(path).curves == (RIM,)
    assert revised_markups(path, FOUND) == path.read_text()


def test_a_correction_to_the_point_list_wins_over_the_curve(tmp_path):
    write_markups(path := tmp_path / "a.mrk.json", FOUND, [RIM])
    document = json.loads(path.read_text())
    document["markups"][0]["controlPoints"][2]["position"] = [9, 9, 9]
    path.write_text(json.dumps(document))
    assert read_pins(path) == [Landmark("3", "corrected", (9, 9, 9), pinned=True)]
    assert len(read_landmarks(path)) == len(FOUND)


def test_an_fcsv_keeps_semilandmarks_and_their_statuses(tmp_path):
    export_points(path := tmp_path / "a.fcsv", "a", [FOUND], curves=[RIM], semilandmarks={"6"})
    assert read_landmarks(path) == FOUND
    assert read_point_list(path).semilandmarks == {"3", "4", "5", "6"}


def test_any_case_can_mark_a_semilandmark_but_a_line_marks_none(tmp_path):
    fixed, line = markup("Fiducial", "F", [1, 2]), markup("Line", "L", [3, 4])
    files = {
        "a": [fixed, markup("Fiducial", "P", [5, 6]), line],
        "b": [fixed, markup("Fiducial", "P", [5, 6], "Semi"), line],
    }
    assert dataset_of(tmp_path, "ab", files).semilandmarks == {"P-1", "P-2"}


def test_curves_in_files_of_their_own_are_paired_and_resampled(tmp_path):
    fixed = [markup("Fiducial", "F", [1, 2])]
    files = {
        "a": fixed,
        "a_midline": [markup("Curve", "OC", [0, 1, 4])],
        "b/F": fixed,
        "b/midline": [markup("Curve", "OC_1", [0, 1, 2, 3, 8])],
    }
    dataset = dataset_of(tmp_path, "ab", files)
    labels = ("midline-1", "midline-2", "midline-3")
    assert dataset.curves == (Curve("midline", labels),)
    assert dataset.labels == ("F-1", "F-2", *labels)
    assert dataset.cases[1].points_in_order(labels)[:, 0].tolist() == [0, 4, 8]
    assert not dataset.unpaired
    upper = dataset.relabelled([label.upper() for label in dataset.labels])
    assert upper.semilandmarks == set(upper.curves[0].labels) == set(map(str.upper, labels))


def test_a_curve_file_that_two_cases_could_own_is_left_out(tmp_path):
    fixed = [markup("Fiducial", "F", [1, 2])]
    files = {"a": fixed, "a_b": fixed, "a_b_rim": [markup("Curve", "OC", [0, 1])]}
    dataset = dataset_of(tmp_path, ["a", "a_b"], files)
    assert dataset.unpaired == ("Points without a scan: a_b_rim.mrk.json",)


def test_a_curve_with_a_gap_and_another_count_is_refused(tmp_path):
    gapped = markup("Curve", "c", [0, 1, 2, 3])
    gapped["controlPoints"][1]["positionStatus"] = "missing"
    with pytest.raises(LandmarkError, match=r"case b: the curve .* 4 points where case a has 3"):
        dataset_of(tmp_path, "ab", {"a": [markup("Curve", "c", [0, 1, 2])], "b": [gapped]})


def test_the_description_lists_semilandmarks_and_curves_by_ranges(tmp_path):
    dataset = dataset_of(
        tmp_path,
        "a",
        {"a": [markup("Fiducial", "F", range(8))]},
        semilandmarks=["7-9"],
        curves={"rim": {"points": ["5-4", 2], "closed": True}},
    )
    assert dataset.curves == (Curve("rim", ("F-5", "F-4", "F-2"), is_closed=True),)
    assert dataset.semilandmarks == {"F-2", "F-4", "F-5", "F-7", "F-8"}
    assert dataset.unpaired[0].endswith("without a landmark: 9")


def test_add_keeps_curves_and_patches(tmp_path):
    sitk.WriteImage(sitk.Image(12, 12, 12, sitk.sitkUInt8), scan := tmp_path / "a.nrrd")
    write_markups(points := tmp_path / "a.mrk.json", FOUND[:5], [RIM], {"2"})
    with pytest.raises(SystemExit, match="0"):
        main(["add", str(tmp_path / "set"), str(scan), str(points)])
    dataset = load_dataset(tmp_path / "set")
    assert dataset.curves == (Curve("rim", ("3", "4"), is_closed=True),)
    assert dataset.semilandmarks == {"2", "3", "4"}


def test_a_closed_curve_is_resampled_all_the_way_round():
    square = np.array([[0, 0, 0], [2, 0, 0], [2, 2, 0], [0, 2, 0]], float)
    points = evenly_spaced(square, 8, is_closed=True)
    assert points[::2].tolist() == square.tolist()
    assert points[-1].tolist() == [0, 1, 0]
