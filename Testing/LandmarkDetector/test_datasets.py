import json

import numpy as np
import pytest
import SimpleITK as sitk

from landmark_detector import (
    Landmark,
    LandmarkError,
    add_case,
    check_dataset,
    load_dataset,
    load_description,
)
from landmark_detector.core.geometry import Grid, affine
from landmark_detector.core.scan import Scan, to_image
from phantoms import BALLS, Recorder, phantom, write_dataset, write_points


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
    about = {
        "subjects": {"x": "twin", "y": "twin"},
        "definitions": {"A": "Tip"},
        "template": "neck-ct",
    }
    (flat_folder(tmp_path, "xy") / "dataset.json").write_text(json.dumps(about))
    dataset = load_dataset(tmp_path)
    assert {case.subject for case in dataset.cases} == {"twin"}
    assert dataset.labels == ("A",)
    assert {"A", "chin"} < dataset.about.definitions.keys()


@pytest.mark.parametrize(
    ("name", "count"), [("cardiac-sax", 6), ("neck-ct", 10), ("torso-ct", 22), ("cephalogram", 19)]
)
def test_templates_define_every_point(name, count):
    about = load_description(name)
    assert len(set(about.definitions.values())) == count
    assert {label for pair in about.pairs for label in pair} <= about.definitions.keys()


@pytest.mark.parametrize("lost", ["y.nii.gz", "y.mrk.json"])
def test_an_unpaired_file_is_named(lost, tmp_path):
    (flat_folder(tmp_path, "xy") / lost).unlink()
    dataset = load_dataset(tmp_path)
    assert [case.name for case in dataset.cases] == ["x"]
    [message] = dataset.unpaired
    assert ": y." in message


def test_formats_and_spellings_mix_in_one_data_set(tmp_path):
    for name in "abcd":
        grid = Grid((4, 4, 4), affine(np.eye(3), np.array([10, 20, 30])))
        sitk.WriteImage(to_image(np.zeros((4, 4, 4)), grid), tmp_path / f"{name}.nrrd")
    write_points(tmp_path / "A.mrk.json", {"F-1": (11, 21, 31)})
    (tmp_path / "a.json").write_text('{"EchoTime": 1}')
    (tmp_path / "b.fcsv").write_text("b-1,-11,-21,31,1,1\n")
    (tmp_path / "all.csv").write_text("case,label,x,y,z\nc.nrrd,01,11,21,31\nd,1,-11,-21,31\n")

    dataset = load_dataset(tmp_path)

    assert (dataset.labels, dataset.unpaired) == (("1",), ())
    np.testing.assert_array_equal(
        [case.points_lps_mm["1"] for case in dataset.cases], [(11, 21, 31)] * 4
    )


def test_swaps_and_outliers_are_named_by_case_and_label(tmp_path):
    write_dataset(tmp_path, range(12), stack=False, label_maps=False)
    rng, extra = np.random.default_rng(0), {"eye_left": (20, -20, 15), "eye_right": (-20, -20, 15)}
    for seed in range(12):
        points = phantom(seed, stack=False)[2]
        to_case = np.linalg.lstsq(
            np.c_[[b[0] for b in BALLS.values()], np.ones(5)], list(points.values())
        )[0]
        points |= {
            label: np.append(at, 1) @ to_case + rng.normal(0, 1, 3) for label, at in extra.items()
        }
        if seed == 2:
            points["eye_left"], points["eye_right"] = points["eye_right"], points["eye_left"]
        if seed == 5:
            points["top"] = points["top"] + (0, 30, 0)
        if seed == 7:
            points["top"], points["bottom"] = points["bottom"], points["top"]
        write_points(tmp_path / "landmarks" / f"subject{seed}.mrk.json", points)
    progress = Recorder()

    check_dataset(load_dataset(tmp_path), progress=progress)

    sides, outlier, swap = progress.warnings
    assert sides.startswith("case subject2: left and right")
    assert outlier.startswith("case subject5: 'top' lies")
    assert all(word in swap for word in ("subject7", "'top'", "'bottom'", "swapped"))


def test_an_added_case_is_read_back_and_never_overwritten_unasked(tmp_path):
    image, _, points = phantom(0)
    image.SetMetaData("PatientName", "Doe")
    landmarks = [Landmark(label, "corrected", tuple(at)) for label, at in points.items()]
    scan = Scan.from_image(image)
    add_case(tmp_path / "set", "Fall ä", scan, [*landmarks, Landmark("gone", "absent")])

    [case] = load_dataset(tmp_path / "set").cases
    np.testing.assert_array_equal(case.read_scan().voxels, scan.voxels)
    np.testing.assert_array_equal(case.points_in_order(list(points)), list(points.values()))
    assert "gone" not in case.points_lps_mm
    assert b"Doe" not in case.scan_path.read_bytes()
    for name in ("fall ä", "../x"):
        with pytest.raises(LandmarkError, match="name"):
            add_case(tmp_path / "set", name, scan, landmarks)
    add_case(tmp_path / "set", "Fall ä", scan, landmarks[:2], overwrite=True)
    assert len(load_dataset(tmp_path / "set").labels) == 2


@pytest.mark.real_scans
def test_points_in_another_frame_stop_training(command, real_data):
    outcome = command(
        "train", real_data / "as_published" / "landmarks_in_another_frame", "--output", "m"
    )
    assert outcome.returncode == 1
    assert "case LP.J_: 45 of 45 points lie outside the scan" in outcome.stderr


def test_a_typed_description_finds_its_cases_and_labels(tmp_path):
    flat_folder(tmp_path, ["Zoe\u0308", "b", "c", "d", "P1_ED", "p1_ES"])
    write_points(tmp_path / "b.mrk.json", {"01": (0, 0, 0), "02": (1, 0, 0)})
    about = {
        "Subjects": {"zoë": "Twin ", "b.nii.gz": "twin", "c": 7, "d ": "7", "lost": "8"},
        "template": "Neck-CT",
        "definitions": {"Chin ": "Mine."},
        "description": None,
        "pairs": [[1, 2], ["A", "nowhere"]],
        "measurements": {"width": {"distance": [1, 2]}},
        "labels": {"background": 0},
    }
    (tmp_path / "Dataset.JSON").write_text(json.dumps(about), encoding="utf-8-sig")

    dataset = load_dataset(tmp_path)

    subjects = {case.name: case.subject for case in dataset.cases}
    assert subjects == {
        "Zoe\u0308": "Twin",
        "b": "Twin",
        "c": "7",
        "d": "7",
        "P1_ED": "P1",
        "p1_ES": "P1",
    }
    assert dataset.about.definitions["chin"] == "Mine."
    assert dataset.about.pairs == [["01", "02"], ["a", "nowhere"]]
    assert dataset.about.measurements[-1].ends == (("1",), ("2",))
    assert [message.split(": ")[1] for message in dataset.unpaired] == ["lost", "nowhere"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "the file is empty"),
        ("[]", "a JSON object"),
        ('{"description": "sp\xe4t"}', "not UTF-8"),
        ('{"subject": {"x": "1"}}', "is it 'subjects'"),
        ('{"subjects": {"x": "1", "x": "2"}}', "'x' is given twice"),
        ('{"subjects": {"x": "1", "X.nii.gz": "2"}}', "two subjects"),
        ('{"subjects": {"twins": ["x", "y"]}}', "'subjects' must map"),
        ('{"pairs": ["12", "13"]}', "'pairs' must list two labels each"),
        ('{"definitions": {"a": "", "A": ""}}', "'definitions': the labels 'a' and 'A'"),
        ('{"segments": {"liver": 1}}', "'liver' is not one"),
        ('{"segments": {"70000": "liver"}}', "up to 65535"),
        ('{"segments": {"1": "liver", "01": "lung"}}', "value 1 twice"),
        ('{"template": "heart"}', "the templates are .* not 'heart'"),
    ],
)
def test_a_mistyped_description_names_its_fault(text, complaint, tmp_path):
    (flat_folder(tmp_path, "xy") / "dataset.json").write_bytes(text.encode("latin-1"))
    with pytest.raises(LandmarkError, match=complaint):
        load_dataset(tmp_path)


def test_add_takes_a_scans_rows_from_a_table_and_no_clashing_labels(command, tmp_path):
    grid = Grid((4, 4, 4), affine(np.eye(3), np.array([10, 20, 30])))
    sitk.WriteImage(to_image(np.arange(64.0).reshape(4, 4, 4), grid), tmp_path / "b.nrrd")
    rows = "a,tip,11,21,31\nB.nrrd,tip,-12,-22,32\nc,tip,11,21,31\nc,Tip,12,21,31"
    (tmp_path / "all.csv").write_text(f"case,label,x,y,z\n{rows}")

    assert command("add", "set", "b.nrrd", "all.csv").returncode == 0
    assert "'tip' and 'Tip'" in command("add", "set", "b.nrrd", "all.csv", "--name", "c").stderr

    [case] = load_dataset(tmp_path / "set").cases
    assert case.points_lps_mm["tip"].tolist() == [12, 22, 32]


def test_measure_names_the_scans_that_it_leaves_out(command, tmp_path):
    (flat_folder(tmp_path, "xy") / "y.mrk.json").unlink()
    (tmp_path / "dataset.json").write_text('{"measurements": {"m": {"distance": ["a", "a"]}}}')
    done = command("measure", ".", "--output", "out/m.csv")
    assert done.returncode == 0
    assert "Scans without points: y.nii.gz" in done.stderr


@pytest.mark.parametrize(
    ("fixed", "sliding"), [("{}_LM", "semi"), ("{}", "semi"), ("{}_LM", "{}_semi_LM")]
)
def test_points_named_after_their_case_pair_beside_semi_landmarks(fixed, sliding, tmp_path):
    for name, count in {"ape": 2, "skull01": 2, "skull02": 0}.items():
        points = {f"{fixed.format(name)}-{n}": (n, 0, 0) for n in (1, 2)}
        points |= {f"{sliding.format(name)}-{n + 1}": (n, 1, 0) for n in range(count)}
        write_points(flat_folder(tmp_path, [name]) / f"{name}.mrk.json", points)

    dataset = load_dataset(tmp_path)

    semi = sliding.removeprefix("{}_")
    assert dataset.labels == ("1", "2", f"{semi}-1", f"{semi}-2")
    assert [case.points_lps_mm["2"].tolist() for case in dataset.cases] == [[2, 0, 0]] * 3
    assert dataset.relabelled(dataset.labels).labels == dataset.labels


def test_a_line_in_one_file_leaves_the_numbered_points_paired(tmp_path):
    flat_folder(tmp_path, "xy")
    write_points(tmp_path / "x.mrk.json", {"x_points-1": (1, 0, 0)})
    lists = [
        {"type": kind, "controlPoints": [{"label": label, "position": [2, 0, 0]}]}
        for kind, label in (("Line", "L-1"), ("Fiducial", "y_points-1"))
    ]
    (tmp_path / "y.mrk.json").write_text(json.dumps({"markups": lists}))
    assert [list(c.points_lps_mm) for c in load_dataset(tmp_path).cases] == [["1"], ["1", "L-1"]]
