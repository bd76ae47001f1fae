import csv
import hashlib
import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import landmark_detector as ld
from landmark_detector.cohort.folder import OutputFolder
from landmark_detector.cohort.records import FORMAT_VERSION
from landmark_detector.core.landmark import positions_of
from phantoms import BALLS, Recorder, phantom
from released_study import MODEL, copy_study, retrain

TOUCHED = ["accepted", "cine", "moved"]


@pytest.fixture
def study(tmp_path):
    return copy_study(tmp_path)


def detect(study, scans="scans", **options):
    progress = Recorder()
    summary = ld.detect_cohort(
        study / MODEL, [study / scans], study / "results", threads=1, progress=progress, **options
    )
    return summary, progress


def records(study):
    return {record.case: record for record in OutputFolder(study / "results").records()}


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def rows(study, table, cases):
    with (study / "results" / table).open(encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if row["case"] in cases]


def sha256(study):
    return hashlib.sha256((study / MODEL).read_bytes()).hexdigest()


def edit(path, change):
    document = json.loads(path.read_text())
    change(document["markups"][0]["controlPoints"])
    path.write_text(json.dumps(document))


def test_a_released_folder_opens_whole_without_being_changed(study):
    before, folder = files(study), OutputFolder(study / "results")
    found = records(study)
    assert list(found) == [*TOUCHED, "untouched"]
    assert {(r.model.sha256, r.program_version) for r in found.values()} == {
        (sha256(study), "0.1.0")
    }
    assert found["cine"].model.measurements == ld.load_model(study / MODEL).measurements
    assert [case for case, record in found.items() if folder.is_reviewed(record)] == ["accepted"]
    assert [frame[0].status for frame in folder.landmarks(found["cine"])] == ["found", "corrected"]
    assert files(study) == before
    folder.write_tables()
    assert files(study) == before


def test_a_released_data_set_opens_whole(study):
    cases = {case.name: case for case in ld.load_dataset(study / "dataset").cases}
    assert list(cases) == ["accepted", "moved"]
    for name, case in cases.items():
        for point in ld.read_landmarks(study / "results" / f"{name}.mrk.json"):
            np.testing.assert_allclose(case.points_lps_mm[point.label], point.position_lps_mm)
        assert case.points_lps_mm.keys() == BALLS.keys()
        ours, source = (study / f"dataset/images/{name}.nrrd", study / f"scans/{name}.nii.gz")
        np.testing.assert_array_equal(ld.read_scan(ours).voxels, ld.read_scan(source).voxels)


def test_a_new_model_redoes_only_the_untouched_cases(study, stack_model):
    old, before = records(study), files(study / "results")
    tables = {name: rows(study, name, TOUCHED) for name in ("landmarks.csv", "measurements.csv")}
    model = retrain(study, stack_model)

    summary, progress = detect(study, maps=True)

    assert not summary.failures
    assert "3 of 4 cases keep an earlier model's points" in progress.notes[-1]
    after, new = files(study / "results"), records(study)
    for case in TOUCHED:
        assert [after[name] for name in old[case].files] == [before[n] for n in old[case].files]
        identity = replace(old[case].model, labels=model.labels)
        place = {"source": str(study / f"scans/{case}.nii.gz"), "stamp": new[case].stamp}
        assert new[case] == replace(old[case], model=identity, **place)
    assert tables == {name: rows(study, name, TOUCHED) for name in tables}
    assert all(tables.values())
    result = model.detect(study / "scans/untouched.nii.gz")
    written = ld.read_landmarks(study / "results/untouched.mrk.json")
    np.testing.assert_allclose(positions_of(written), result.points_lps_mm)
    margins = [float(row["margin90"]) for row in rows(study, "measurements.csv", ["untouched"])]
    assert margins == pytest.approx([own.margin90 for own in result.measurements], rel=0.01)
    assert new["untouched"].model.sha256 == sha256(study)
    assert new["untouched"].program_version == ld.__version__
    page = after["cohort.html"].decode()
    assert page.count(f"an earlier model, {MODEL} ({old['cine'].model.sha256[:12]})") == 3
    assert f"By {MODEL} ({sha256(study)[:12]}), LandmarkDetector {ld.__version__}" in page
    versions = {json.loads(text)["version"] for n, text in after.items() if "/cases/" in n}
    assert versions == {FORMAT_VERSION}

    assert detect(study, maps=True)[0].skipped == 4
    assert files(study / "results") == after
    assert ld.add_reviewed(study / "results", study / "again") == 1


def swap_labels(points):
    points[0]["label"], points[1]["label"] = points[1]["label"], points[0]["label"]


@pytest.mark.parametrize(
    "change",
    [
        lambda points: points[1].update(positionStatus="missing"),
        lambda points: points[1].update(label="mine"),
        lambda points: points.append({"label": "mine", "position": [1, 2, 3]}),
        swap_labels,
        list.pop,
    ],
    ids=["absent", "renamed", "added", "swapped", "deleted"],
)
def test_every_kind_of_edit_keeps_a_case(change, study, stack_model):
    edit(path := study / "results/untouched.mrk.json", change)
    edited, old = path.read_bytes(), sha256(study)
    retrain(study, stack_model)
    assert not detect(study, "scans/untouched.nii.gz")[0].failures
    assert path.read_bytes() == edited
    assert records(study)["untouched"].model.sha256 == old


def test_a_case_outside_the_run_waits_and_pins_bring_a_touched_one_over(study, stack_model):
    old = sha256(study)
    retrain(study, stack_model)
    pins = ld.read_pins(path := study / "results/moved.mrk.json")
    assert not detect(study, "scans/moved.nii.gz", pins=path)[0].failures
    assert ld.read_pins(path) == pins
    assert [case for case, own in records(study).items() if own.model.sha256 != old] == ["moved"]
    assert rows(study, "landmarks.csv", ["untouched"])
    detect(study, "scans/untouched.nii.gz")
    assert records(study)["untouched"].model.sha256 == sha256(study)


def test_a_touched_case_whose_scan_has_changed_fails_and_stays(study, stack_model):
    detect(study, "scans/moved.nii.gz")
    before = (study / "results/moved.mrk.json").read_bytes()
    retrain(study, stack_model)
    sitk.WriteImage(phantom(5)[0], study / "scans/moved.nii.gz")
    assert "someone has placed" in detect(study, "scans/moved.nii.gz")[0].failures["moved"]
    assert (study / "results/moved.mrk.json").read_bytes() == before


@pytest.mark.parametrize("is_migrated", [False, True])
def test_a_model_with_other_landmarks_is_refused(is_migrated, study):
    if is_migrated:
        detect(study, "scans/untouched.nii.gz")
    model, before = ld.load_model(study / MODEL), files(study / "results")
    ld.save_model(
        replace(model, labels=(*model.labels[:-1], "new"), measurements=()), study / MODEL
    )
    with pytest.raises(ld.LandmarkError, match="other landmarks"):
        detect(study)
    assert files(study / "results") == before


@pytest.mark.parametrize("name", ["model.json", "cases/cine.json"])
@pytest.mark.parametrize(
    ("version", "complaint"), [(FORMAT_VERSION + 1, "upgrade"), (0, "damaged"), ("1", "damaged")]
)
def test_a_record_of_an_unknown_version_is_refused(name, version, complaint, study):
    path = study / "results/.landmark-detector" / name
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": version}))
    before = files(study)
    with pytest.raises(ld.LandmarkError, match=f"{path.name} .*{complaint}"):
        detect(study)
    assert files(study) == before
