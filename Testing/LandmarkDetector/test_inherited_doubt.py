import csv
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from click.testing import CliRunner

import landmark_detector as ld
from landmark_detector.cli.applying import measure_command
from landmark_detector.cli.terminal import Terminal
from landmark_detector.cohort.segmenting import segment_scans
from landmark_detector.core.resources import resource
from landmark_detector.io.export import export_points
from landmark_detector.io.markups import placed_landmarks, read_markups, read_named_list
from landmark_detector.registration.transforms import field_grid
from landmark_detector.segmentation.label_maps import read_segmentation
from phantoms import Recorder, write_heart_atlases

DEMO = resource("Demo", "cardiac-sax.nii.gz")


@pytest.fixture(scope="module")
def sure(cardiac_model):
    return cardiac_model.detect(DEMO)


def with_apex(result, **changes):
    points = (replace(p, **changes) if p.label == "apex" else p for p in result.landmarks)
    return replace(result, landmarks=tuple(points))


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("suffix", [".mrk.json", ".fcsv", ".csv"])
def test_statuses_survive_files_data_sets_and_measuring(suffix, sure, tmp_path):
    path, folder = tmp_path / f"a{suffix}", tmp_path / "set"
    export_points(path, "a", [with_apex(sure, status="doubtful").landmarks])
    points = placed_landmarks(read_named_list(path, ["a"], sure.scan))
    with pytest.raises(ld.LandmarkError, match=r"doubtful \(apex\)"):
        ld.add_case(folder, "a", sure.scan, points)
    ld.add_case(folder, "a", sure.scan, points, allow_doubtful=True)
    dataset = ld.load_dataset(folder)
    assert [point.status for point in dataset.cases[0].landmarks] == ["found"] * 5
    assert dataset.doubts
    words = [str(folder), "--template", "cardiac-sax", "--output", str(tmp_path / "m.csv")]
    assert "doubtful" in CliRunner().invoke(measure_command, words, obj=Terminal()).output
    rows = rows_of(tmp_path / "m.csv")
    assert {row["status"] for row in rows} == {"doubtful"}
    assert all(row["margin90"] for row in rows)


@pytest.mark.parametrize("suffix", [".tfm", ".txt", ".h5", ".nrrd", ".mha", ".nii.gz"])
def test_a_transforms_file_has_its_status_and_still_opens(suffix, sure, tmp_path):
    found = ld.register_points(sure.landmarks, with_apex(sure, status="doubtful").landmarks)
    assert "moving points are doubtful (apex)" in found.messages[0]
    path = tmp_path / f"t{suffix}"
    ld.save_transform(ld.to_itk(found), path, field_grid(found, None))
    if suffix in (".tfm", ".txt", ".h5"):
        assert sitk.ReadTransform(path).TransformPoint((1, 2, 3)) == pytest.approx((1, 2, 3))
        text = (tmp_path / "t.h5.status.txt" if suffix == ".h5" else path).read_text()
    else:
        text = sitk.ReadImage(path).GetMetaData("ITK_FileNotes")
    assert "LandmarkDetector_Status: doubtful" in text


def test_a_guess_does_not_weigh_as_a_persons_point(sure):
    place = tuple(np.add(sure["apex"].position_lps_mm, (4, 0, 0)))
    guessed = with_apex(sure, status="doubtful", radius90_mm=None, position_lps_mm=place)
    found = ld.register_points(sure.landmarks, guessed.landmarks)
    assert max(own.distance_mm for own in found.residuals if own.label != "apex") < 0.5


def test_views_have_the_status_of_their_points(sure):
    doubted = with_apex(sure, status="doubtful")
    images = [ld.in_mean_pose(doubted), *ld.heart_views(sure.scan, doubted.landmarks).values()]
    assert {image.GetMetaData("LandmarkDetector_Status") for image in images} == {"doubtful"}


def test_volumes_have_the_status_of_their_points(sure, cardiac_model, demo_image, tmp_path):
    folder, output = tmp_path / "set", tmp_path / "out"
    write_heart_atlases(
        folder, demo_image, read_markups(resource("Demo", "cardiac-sax.mrk.json")), 1
    )
    atlases = ld.Atlases(ld.load_dataset(folder), cardiac_model)
    cut = with_apex(sure, status="absent", position_lps_mm=None, radius90_mm=None)
    ld.segment(cut, atlases).save(output / "cut.seg.nrrd")
    guess = with_apex(sure, status="doubtful", radius90_mm=None)
    ld.segment(guess, atlases).save(output / "guess.seg.nrrd")
    assert read_segmentation(output / "guess.seg.nrrd").volumes_ml == {2: None, 3: None}
    (output / "volumes.csv").write_text("case,value,segment,volume_ml\n")
    segment_scans(cardiac_model, [DEMO], folder, output, progress=Recorder(), on_case=print)
    assert {
        (r["case"], r["status"], bool(r["volume_ml"])) for r in rows_of(output / "volumes.csv")
    } == {
        ("cardiac-sax", "found", True),
        ("cut", "absent", True),
        ("guess", "doubtful", False),
    }
