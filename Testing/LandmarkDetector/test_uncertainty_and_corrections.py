import json

import numpy as np
import pytest
import SimpleITK as sitk

from landmark_detector import Landmark, LandmarkError, evaluate, load_dataset, load_model, read_pins
from landmark_detector.core.resources import resource
from landmark_detector.detection.corrections import follow_pins
from landmark_detector.io.markups import read_markups
from phantoms import errors_mm, phantom

MODELS = ["cardiac-sax", "neck-ct"]


def demo(name):
    image = sitk.ReadImage(resource("Demo", f"{name}.nii.gz"), sitk.sitkFloat32)
    # An average is smoother than any real scan.
    noisy = sitk.Mask(sitk.AdditiveGaussianNoise(image, 5, seed=1), image > -990, -1000)
    return noisy, read_markups(resource("Demo", f"{name}.mrk.json"))


def blanked(image, point, half_mm):
    image, centre = sitk.Image(image), np.array(image.TransformPhysicalPointToIndex(point))
    half = np.round(half_mm / np.array(image.GetSpacing())).astype(int)
    box = tuple(map(slice, np.maximum(centre - half, 0).tolist(), (centre + half + 1).tolist()))
    image[box] = float(sitk.GetArrayViewFromImage(image).min())
    return image


@pytest.mark.parametrize(
    ("name", "label", "half_mm"),
    [("cardiac-sax", "RV_lateral", 13), ("neck-ct", "parotid_left", 15)],
)
def test_a_blanked_landmark_is_absent_and_the_rest_are_not(name, label, half_mm):
    image, truth = demo(name)
    result = load_model(name).detect(blanked(image, truth[label], half_mm))
    assert [point.label for point in result.landmarks if point.status == "absent"] == [label]


def test_landmarks_below_the_scans_end_are_absent():
    image, truth = demo("neck-ct")
    cut = image.TransformPhysicalPointToIndex(truth["lung_top_left"])[2] + 8
    result = load_model("neck-ct").detect(image[:, :, cut:])
    assert {p.label for p in result.landmarks if p.status == "absent"} == {
        "lung_top_left",
        "lung_top_right",
    }
    assert np.nanmax(errors_mm(result, truth)) < 8


def test_radii_grow_as_the_evidence_weakens(cardiac_model):
    image, _ = demo("cardiac-sax")
    clear, noisy = (
        cardiac_model.detect(sitk.AdditiveGaussianNoise(image, s, seed=1)) for s in (1, 90)
    )
    assert sum(p.radius90_mm or 99 for p in noisy.landmarks) > 1.2 * sum(
        p.radius90_mm for p in clear.landmarks
    )


@pytest.mark.parametrize(("name", "other"), [MODELS, MODELS[::-1]])
def test_another_modality_gives_no_found_point_and_says_why(name, other, command, tmp_path):
    outcome = command(
        "detect", resource("Demo", f"{other}.nii.gz"), "--model", name, "--output", "."
    )
    table = (tmp_path / "landmarks.csv").read_text()
    assert outcome.returncode == 0
    assert "did not recognise" in outcome.stdout
    assert "CT" in outcome.stdout
    assert ",found," not in table
    assert len(table.splitlines()) == 1 + len(load_model(name).labels)


@pytest.mark.parametrize("seed", range(5))
def test_free_points_follow_as_gaussian_conditioning_says(seed):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(9, 9)) / 5
    correlation, radii, points = (
        factor @ factor.T + 0.2 * np.eye(9),
        rng.uniform(1, 9, 3),
        rng.normal(size=(3, 3)),
    )
    pins = np.full((3, 3), np.nan)
    pins[0] = points[0] + rng.uniform(-1, 1, 3) * radii[0]

    moved = follow_pins(points, pins, radii, np.eye(4), correlation)

    scales = np.repeat(radii, 3)
    covariance = (correlation + 0.03 * np.eye(9)) * np.outer(scales, scales)
    expected = covariance[3:, :3] @ np.linalg.solve(covariance[:3, :3], pins[0] - points[0])
    np.testing.assert_allclose((moved - points)[1:].ravel(), expected)


@pytest.mark.parametrize("offset_mm", [(3, -2, 1), (60, 0, 0), (0, 5000, 0)])
@pytest.mark.parametrize("name", MODELS)
def test_a_pin_stays_however_unlikely_and_good_points_stay_near(name, offset_mm):
    model, (image, _) = load_model(name), demo(name)
    before, label = model.detect(image), model.labels[0]
    pin = tuple((before.points_lps_mm[0] + offset_mm).tolist())

    after = model.correct(before, {label.upper(): pin})

    assert after[label] == Landmark(label, "corrected", pin, pinned=True)
    assert 0 < np.linalg.norm(after.points_lps_mm - before.points_lps_mm, axis=1)[1:].max() < 4
    assert after.landmarks == model.detect(image, pins={label: pin}).landmarks
    assert model.correct(after, {}).landmarks == before.landmarks


def test_a_pin_draws_its_neighbours_with_it(cardiac_model):
    before = cardiac_model.detect(demo("cardiac-sax")[0])
    raised = np.add(before["LV_lateral"].position_lps_mm, (0, 0, 5))
    after = cardiac_model.correct(before, {"LV_lateral": raised, "apex": None})
    assert after["apex"] == Landmark("apex", "absent", pinned=True)
    assert (
        after["RV_insertion_inferior"].position_lps_mm[2]
        > before["RV_insertion_inferior"].position_lps_mm[2] + 2
    )


@pytest.mark.parametrize("name", MODELS)
def test_a_pin_rescues_a_scan_where_the_wrong_anatomy_was_taken(name):
    model, (image, truth) = load_model(name), demo(name)
    twins = sitk.Tile([image, image], (2, 1, 1))
    twins.SetOrigin(image.GetOrigin())
    width = np.array([image.GetWidth() * image.GetSpacing()[0], 0, 0])
    before = model.detect(twins)
    if np.nanmean(errors_mm(before, truth)) < 20:
        truth = {label: point + width for label, point in truth.items()}

    after = model.correct(before, {model.labels[1]: truth[model.labels[1]]})

    assert errors_mm(before, truth).min() > 100
    assert errors_mm(after, truth).mean() < 5


@pytest.mark.parametrize(
    ("pins", "complaint"),
    [({"nose": (0, 0, 0)}, "no landmark 'nose'"), ({"top": (0, np.nan, 0)}, "finite")],
)
def test_bad_pins_are_refused(pins, complaint, stack_model):
    with pytest.raises(LandmarkError, match=complaint):
        stack_model.detect(phantom(100)[0], pins=pins)


def test_a_corrected_file_goes_back_in_as_pins_and_on_into_a_data_set(command, tmp_path):
    scan, path = resource("Demo", "cardiac-sax.nii.gz"), tmp_path / "cardiac-sax.mrk.json"
    detect = ("detect", scan, "--model", "cardiac-sax", "--output", ".")
    command(*detect)
    for number in (0, 3):
        document = json.loads(path.read_text())
        document["markups"][0]["controlPoints"][number]["position"][0] += 4
        path.write_text(json.dumps(document))
        moved = read_pins(path)
        assert command(*detect, "--pins", path).returncode == 0
        assert read_pins(path) == moved

    assert (tmp_path / "landmarks.csv").read_text().count(",corrected,") == len(moved) == 2
    assert command("add", "mine", scan, path).returncode == 0
    [case] = load_dataset(tmp_path / "mine").cases
    assert tuple(case.points_lps_mm[moved[1].label]) == moved[1].position_lps_mm


@pytest.mark.real_scans
@pytest.mark.parametrize(
    ("name", "folder"), [("cardiac-sax", "cardiac_mr"), ("neck-ct", "neck_ct")]
)
def test_radii_and_statuses_hold_on_the_test_sets(name, folder, real_data):
    summary = evaluate(load_model(name), load_dataset(real_data / folder / "test")).summary()
    assert 0.85 <= summary["share_within_radius90"] <= 0.95
    assert summary["share_of_found_beyond_3_radii"] <= 0.01
    assert summary["statuses"]["found"] >= 0.85 * summary["points"]
    assert summary["statuses"].get("absent", 0) <= 0.005 * summary["points"]
    assert summary["points_lacking_reported_absent"] >= 0.9 * summary["points_lacking"]
