import csv
import json
import os
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from landmark_detector.io.markups import read_markups
from phantoms import BALLS, phantom, write_dataset
from released_study import RELEASED


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def assert_one_line_failure(outcome, *words):
    assert outcome.returncode == 1
    [line] = outcome.stderr.splitlines()
    assert all(word in line for word in ("Error: ", *words))


@pytest.fixture
def detect(command, stack_model_file, tmp_path):
    for seed, name in enumerate(["a.nii.gz", "b.mha", "=c.nrrd"], 100):
        sitk.WriteImage(phantom(seed)[0], tmp_path / name)
    return lambda *rest: command("detect", "--model", stack_model_file, "--output", "out", *rest)


def test_demo_says_what_its_scan_is_and_where_the_results_are(command, tmp_path):
    outcome = command("demo")
    assert (outcome.returncode, outcome.stderr) == (0, "")
    assert "average of aligned training scans" in outcome.stdout
    for name in ("cardiac-sax.mrk.json", "cardiac-sax.png", "landmarks.csv"):
        assert name in outcome.stdout
        assert (tmp_path / "landmark-demo" / "cardiac-sax" / name).exists()
    assert command("demo").returncode == 0


def test_models_lists_landmarks_with_their_definitions(command):
    listing = command("models").stdout
    assert listing.startswith("cardiac-sax: ")
    assert "RV_lateral: The point" in listing


def test_detect_writes_markups_table_picture_and_maps(detect, tmp_path):
    assert detect("a.nii.gz", "=c.nrrd", "--maps").returncode == 0

    out, truth = tmp_path / "out", phantom(100)[2]
    rows, points = rows_of(out / "landmarks.csv"), read_markups(out / "a.mrk.json")
    assert ",".join(rows[0]) == "case,frame,label,status,l_mm,p_mm,s_mm,radius90_mm"
    assert [row["case"] for row in rows] == ["'=c"] * 5 + ["a"] * 5
    for row in rows[5:]:
        position = np.array([row["l_mm"], row["p_mm"], row["s_mm"]], float)
        np.testing.assert_allclose(position, points[row["label"]], atol=1e-3)
        assert np.linalg.norm(position - truth[row["label"]]) < 5
        assert float(row["radius90_mm"]) > 0
    names = {path.name for path in (out / "a_maps").iterdir()}
    assert names == {"surface.nrrd", *(f"hough_{label}.nrrd" for label in BALLS)}
    surface = sitk.ReadImage(out / "a_maps" / "surface.nrrd")
    assert surface.IsSameImageGeometryAs(sitk.ReadImage(tmp_path / "a.nii.gz"))
    picture = np.asarray(Image.open(out / "a.png"))[60:360].astype(int)
    assert np.sum(np.ptp(picture, axis=2) > 100) > 100


def test_a_later_run_keeps_earlier_rows(detect, tmp_path):
    assert detect("b.mha").returncode == detect("a.nii.gz").returncode == 0
    assert [row["case"] for row in rows_of(tmp_path / "out" / "landmarks.csv")] == [*"aaaaabbbbb"]


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("missing", "no such file"),
        ("truncated", "truncated"),
        ("empty", "empty"),
        ("flat", "2D"),
        ("nan", "not finite"),
    ],
)
def test_a_bad_scan_gets_one_line_and_no_output(fault, complaint, detect, tmp_path):
    path, image = tmp_path / "b.mha", sitk.Cast(phantom(0)[0], sitk.sitkFloat32)
    if fault == "missing":
        path.unlink()
    elif fault in ("truncated", "empty"):
        path.write_bytes(path.read_bytes()[: 5000 * (fault == "truncated")])
    else:
        sitk.WriteImage(image[:, :, 0] if fault == "flat" else image * np.nan, path)
    assert_one_line_failure(detect("b.mha"), "b.mha", complaint)
    assert not (tmp_path / "out").exists()


def test_a_bad_scan_does_not_stop_the_others(detect, tmp_path):
    outcome = detect("lost.nrrd", "b.mha")
    assert outcome.returncode == 1
    assert "1 of 2 scans failed" in outcome.stderr
    assert {path.name for path in (tmp_path / "out").glob("[!.]*")} == {
        "cohort.html",
        "b.mrk.json",
        "b.png",
        "landmarks.csv",
    }


def test_a_file_that_cannot_be_replaced_leaves_the_case_unwritten(detect, tmp_path):
    (tmp_path / "out" / "b.png").mkdir(parents=True)
    assert_one_line_failure(detect("b.mha"), "cannot write")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["b.png"]


@pytest.mark.parametrize("model", ["cardiac", "a.nii.gz"])
def test_a_bad_model_gets_one_line_and_no_output(model, detect, tmp_path):
    assert_one_line_failure(detect("b.mha", "--model", model), model, "model")
    assert not (tmp_path / "out").exists()


def test_train_then_evaluate(command, stack_dataset, tmp_path):
    trained = command("train", stack_dataset, "--output", "m.ldmodel", "--effort", "0.01")
    assert trained.returncode == 0, trained.stderr
    assert "Proximity in the forest" in (tmp_path / "m_report" / "report.html").read_text(
        encoding="utf-8"
    )
    write_dataset(tmp_path / "unseen", [100, 101])

    evaluated = command("evaluate", "unseen", "--model", "m.ldmodel", "--output", "report")

    errors = [float(row["error_mm"]) for row in rows_of(tmp_path / "report" / "errors.csv")]
    mean = json.loads((tmp_path / "report" / "summary.json").read_text())["mean_mm"]
    assert len(errors) == 10
    assert mean == pytest.approx(np.mean(errors), abs=1e-3)
    assert mean < 4
    assert f"Mean error {mean:.3g} mm over 2 scans" in evaluated.stdout


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_an_interrupted_training_leaves_the_older_model_whole(stack_dataset, tmp_path):
    (tmp_path / "m").write_bytes(older := (RELEASED / "models/format1-stack.ldmodel").read_bytes())
    program = [
        sys.executable,
        "-m",
        "landmark_detector",
        "train",
        stack_dataset,
        "--output",
        tmp_path / "m",
    ]
    heed_interrupts = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        program, stderr=subprocess.PIPE, text=True, preexec_fn=heed_interrupts
    ) as process:
        next(line for line in process.stderr if line.startswith("Pose search"))
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 1
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"m": older}
