import csv
import json

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

import landmark_detector as ld
from dicom_files import PATIENT, save
from films import (
    BROW,
    MARKS,
    PIXEL_MM,
    as_image,
    film,
    write_film_dataset,
    write_picture,
    write_radiograph,
)
from landmark_detector.core.belonging import CLEAR_FIT, checked_fit
from landmark_detector.core.errors import MismatchError
from landmark_detector.core.geometry import affine, transform, turn_by
from landmark_detector.core.scan import Scan
from landmark_detector.io.markups import read_markups
from phantoms import phantom, write_points


def errors_mm(result, truth, labels=MARKS):
    return np.linalg.norm([result[own].position_lps_mm - truth[own] for own in labels], axis=1)


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture
def run(command, film_model_file):
    """A command with the model and the pixel size."""
    return lambda *words: command(*words, "--model", film_model_file, "--spacing", PIXEL_MM)


def assert_one_line(outcome, words):
    [line] = outcome.stderr.splitlines()
    assert outcome.returncode == 1
    assert words in line


@pytest.mark.parametrize(("degrees", "flipped"), [(0, False), (0, True), (90, False), (200, True)])
def test_a_film_is_found_however_it_lies(degrees, flipped, film_model):
    pixels, truth = film(100, degrees, flipped=flipped)
    result = film_model.detect(as_image(pixels))
    assert errors_mm(result, truth).mean() < 1
    assert errors_mm(result, truth, BROW.labels).mean() < 2.5
    assert not result.points_lps_mm[:, 2].round(9).any()
    assert any("flipped" in message for message in result.messages) == flipped
    face, *_ = result.measurements
    assert face.value == pytest.approx(np.linalg.norm(truth["eye"] - truth["chin"]), abs=1.5)


def test_a_given_size_replaces_what_simpleitk_made_up(film_model, tmp_path):
    pixels, truth = film(100)
    image = sitk.ReadImage(path := write_picture(tmp_path / "a.png", pixels))
    for source in (path, image):
        assert errors_mm(film_model.detect(source, spacing_mm=PIXEL_MM), truth).mean() < 1
    assert image.GetSpacing() == (1, 1)


def test_a_slice_with_a_place_of_its_own_is_searched_there(film_model):
    pixels, truth = film(101)
    place = affine(turn_by(np.array([1.2, 0.3, 0.1])), np.array([5, -20, 30]))
    scan = Scan.from_array(pixels[None], place @ np.diag([PIXEL_MM, PIXEL_MM, 7, 1]))
    moved = {label: transform(place, at) for label, at in truth.items()}
    assert errors_mm(film_model.detect(scan), moved).mean() < 1


def test_semi_landmarks_keep_squares_and_follow_a_pin_within_the_plane(film_model):
    pixels, truth = film(102)
    result = film_model.detect(as_image(pixels), pins={"eye": truth["eye"] + (1, 0, 0.7)})
    assert film_model.followers.patches.shape[1:] == (7, 7, 1)
    np.testing.assert_allclose(result["eye"].position_lps_mm, truth["eye"] + (1, 0, 0))
    assert not result.points_lps_mm[:, 2].round(9).any()


def test_maps_and_the_mean_pose_are_2d(film_model):
    pixels, truth = film(103)
    result = film_model.detect(as_image(pixels))
    votes = sitk.GetArrayFromImage(result.map("hough", "nose"))
    assert votes.shape == (1, *pixels.shape)
    peak = np.array(np.unravel_index(votes.argmax(), votes.shape)[::-1]) * PIXEL_MM
    assert np.linalg.norm(peak - truth["nose"]) < 4
    upright = Scan.from_image(ld.in_mean_pose(film_model.detect(as_image(film(103, 60)[0]))))
    nose = film_model.anatomy.mean_shape_mm[film_model.tracked_labels.index("nose")]
    assert upright.is_flat
    assert upright.values_at(nose[None, None]) > 150


def test_a_folder_of_numbered_pictures_is_a_cohort(run, command, tmp_path):
    for seed in range(6):
        write_picture(tmp_path / f"in/{seed:02}.png", film(110 + seed, flipped=seed == 4)[0])
    for name in ("IM1", "IM2"):  # of one series
        write_radiograph(tmp_path / "in/dicom" / name, film(120)[0], PixelSpacing=[PIXEL_MM] * 2)
    outcome = run("detect", "in", "--output", "in/out", "--threads", 1)
    assert (outcome.returncode, "Warning" in outcome.stderr) == (0, False)
    assert "is the file's PixelSpacing" in outcome.stdout
    rows = rows_of(tmp_path / "in/out/measurements.csv")
    assert len(rows) == 3 * 8
    assert {row["unit"] for row in rows} == {"mm", "degrees", "ratio"}
    assert "8 of 8 scans were done" in run("detect", "in", "--output", "in/out").stderr
    written = (path.read_bytes() for path in (tmp_path / "in/out").rglob("*") if path.is_file())
    assert not any(PATIENT.encode() in content for content in written)
    picture = np.array(Image.open(tmp_path / "in/out/00.png"))
    # The film is at the left, 960 pixels high and below the title; its nose must bear a point.
    column, row = film(110)[1]["nose"][:2] / PIXEL_MM * 960 / 170 + (6, 54)
    around = picture[int(row) - 9 : int(row) + 12, int(column) - 9 : int(column) + 12]
    assert np.ptp(around, axis=2).max() > 100

    expected = read_markups(tmp_path / "in/out/03.mrk.json")
    for name in ("all.tps", "all.txt", "all.csv"):
        assert "back: 04." in command("export", "in/out", "--output", name).stderr
        exported = read_markups(tmp_path / name, "03")
        np.testing.assert_allclose([*exported.values()], [*expected.values()], atol=1e-4)
    assert (tmp_path / "all.tps").read_text().startswith("LM=10\n")
    assert len(rows_of(tmp_path / "all.csv")[0]) == 1 + 2 * 10


def test_results_beside_the_films_are_no_films_and_replace_none(film_model_file, tmp_path):
    write_picture(tmp_path / "a.bmp", film(1)[0])
    before = write_picture(tmp_path / "b.png", film(2)[0]).read_bytes()
    for _ in range(2):
        summary = ld.detect_cohort(film_model_file, [tmp_path], tmp_path, spacing_mm=PIXEL_MM)
        assert (summary.cases, list(summary.failures)) == (2, [])
    assert (summary.skipped, (tmp_path / "b.png").read_bytes()) == (2, before)
    page = (tmp_path / "cohort.html").read_text(encoding="utf-8")
    for name in ("a.png", "b_points.png"):
        assert (f'src="./{name}"' in page, (tmp_path / name).exists()) == (True, True)


def test_evaluate_gives_success_rates_and_two_axes(run, tmp_path):
    write_film_dataset(tmp_path / "set", range(130, 133))
    within = [word for mm in (2, 2.5, 3, 4) for word in ("--within", mm)]
    assert "within 2.5 mm" in run("evaluate", "set", "--output", "out", *within).stdout
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert list(summary["axes"]) == ["horizontal", "vertical"]
    assert summary["share_within_mm"]["4"] > 0.9


def test_a_film_is_added_checked_and_turned(run, command, tmp_path):
    write_film_dataset(tmp_path / "set", range(4))
    write_picture(tmp_path / "new.jpg", film(9)[0])
    assert not run("detect", "new.jpg", "--output", "out", "--maps").returncode
    assert sitk.ReadImage(tmp_path / "out/new_maps/hough_eye.nrrd").GetSize()[2] == 1
    added = command(
        "add", "set", "new.jpg", "out/new.mrk.json", "--spacing", PIXEL_MM, "--allow-doubtful"
    )
    assert not added.returncode
    assert "5 cases, 10 landmarks" in command("check", "set").stdout
    assert "new_mean_pose.nrrd" in run("views", "new.jpg", "--output", "views").stdout


@pytest.mark.parametrize("refinement", [(), ("--refine", "b-spline")])
def test_register_puts_one_film_on_another(refinement, run, tmp_path):
    (fixed, ours), (moving, theirs) = film(140), film(140, 25)
    write_picture(tmp_path / "a.png", fixed)
    write_picture(tmp_path / "b.png", moving)
    outputs = ("--output", "t.h5", "--resampled", "r.nrrd")
    outcome = run("register", "a.png", "b.png", "--transform", "thin-plate", *outputs, *refinement)
    assert not outcome.returncode, outcome.stderr
    mapping = sitk.ReadTransform(tmp_path / "t.h5")
    misses = np.array([mapping.TransformPoint(ours[label]) - theirs[label] for label in MARKS])
    assert np.linalg.norm(misses, axis=1).mean() < 0.6
    assert np.abs(misses[:, 2]).max() < 1e-6
    inner = np.s_[35:-35, 35:-35]
    resampled = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "r.nrrd"))
    assert np.corrcoef(resampled[0][inner].ravel(), fixed[inner].ravel())[0, 1] > 0.95


@pytest.mark.parametrize(
    ("source", "is_for_films", "words"),
    [
        ("a.jpg", True, "carries no pixel size"),
        ("cut.dcm", True, "damaged"),
        ("volume.nrrd", True, "this is a 3D volume, but the model learnt from 2D images"),
        ("ct", True, "holds no 2D image"),
        ("a.jpg", False, "learnt from 3D volumes; for a stack of slices, give their folder"),
        ("dx/1", False, "this is a 2D image"),
        ("dx", False, "takes no 2D images"),
        ("ct/1", False, "give its folder"),
    ],
)
def test_each_refusal_names_its_cause(source, is_for_films, words, film_model_file, tmp_path):
    pixels = film(0)[0]
    write_picture(tmp_path / "a.jpg", pixels)
    whole = write_radiograph(tmp_path / "dx/1", pixels, PixelSpacing=[1, 1]).read_bytes()
    (tmp_path / "cut.dcm").write_bytes(whole[:-100])
    sitk.WriteImage(phantom(0)[0], tmp_path / "volume.nrrd")
    (tmp_path / "ct").mkdir()
    place = {"ImagePositionPatient": [0, 0, 0], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
    save(tmp_path / "ct/1", pixels, Modality="CT", PixelSpacing=[1, 1], **place)
    model = film_model_file if is_for_films else "cardiac-sax"
    try:
        [message] = ld.detect_cohort(model, [tmp_path / source], tmp_path / "out").failures.values()
    except ld.LandmarkError as error:
        message = str(error)
    assert words in message
    assert not (tmp_path / "out/landmarks.csv").exists()


def test_what_needs_volumes_is_refused_in_one_line(run, command, tmp_path):
    write_film_dataset(tmp_path / "set", range(3))
    one = "set/images/film0.png"
    assert_one_line(run("segment", one, "--output", "out"), "needs 3D volumes")
    assert_one_line(command("train", "set", "--output", "m", "--method", "pictorial"), "needs 3D")
    image, _, points = phantom(0)
    sitk.WriteImage(image, tmp_path / "volume.nrrd")
    write_points(tmp_path / "volume.mrk.json", points)
    sides = (one, "volume.nrrd", "--fixed-points", "set/landmarks/film0.mrk.json")
    outcome = run("register", *sides, "--moving-points", "volume.mrk.json", "--output", "t.tfm")
    assert_one_line(outcome, "a 2D image and a 3D scan")


def test_a_data_set_of_films_takes_no_volume(tmp_path):
    write_film_dataset(tmp_path, range(3))
    sitk.WriteImage(sitk.JoinSeries([as_image(film(0)[0])] * 3), tmp_path / "images/volume.nrrd")
    write_points(tmp_path / "landmarks/volume.mrk.json", film(0)[1])
    with pytest.raises(ld.LandmarkError, match="mixes 3D volumes with 2D images"):
        ld.check_dataset(ld.load_dataset(tmp_path))


def test_a_2d_label_map_is_checked_against_its_film():
    pixels = film(0)[0]
    scan = Scan.from_image(as_image(pixels))
    labels = (pixels > 65).astype(np.uint8) + (pixels > 170)
    assert checked_fit(scan, Scan.from_image(as_image(labels))) > CLEAR_FIT
    with pytest.raises(MismatchError, match="shifted"):
        checked_fit(scan, Scan.from_image(as_image(np.roll(labels, 9, axis=1))))
