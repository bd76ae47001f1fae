from dataclasses import replace
from itertools import permutations, takewhile

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from landmark_detector import evaluate, load_dataset, load_model
from landmark_detector.core.geometry import Grid, affine, transform
from landmark_detector.core.resources import resource
from landmark_detector.core.scan import index_to_lps_of, to_image
from landmark_detector.detection.stages.local_forests import LocalForests
from landmark_detector.io.markups import read_markups
from phantoms import bent_demo, errors_mm

DEMO_POINTS = resource("Demo", "cardiac-sax.mrk.json")


@pytest.mark.native
def test_the_demo_scans_landmarks_are_found(cardiac_model, demo_image):
    result = cardiac_model.detect(demo_image)
    assert {point.status for point in result.landmarks} == {"found"}
    assert errors_mm(result, read_markups(DEMO_POINTS)).mean() < 5
    assert not result.messages


@pytest.mark.parametrize(("name", "most_mm"), [("cardiac-sax", 3), ("neck-ct", 3.6)])
def test_points_follow_a_bent_demo_scan_and_need_the_later_stages_to(name, most_mm):
    model, scans = load_model(name), [bent_demo(name, seed) for seed in range(4)]
    coarse = takewhile(lambda stage: not isinstance(stage, LocalForests), model.stages)
    half = replace(model, stages=tuple(coarse))

    def error_mm(own, image, points):
        found = own.detect(image).unpinned.candidate.points_lps_mm
        return np.linalg.norm(found - [points[label] for label in own.labels], axis=1).mean()

    errors = [np.mean([error_mm(own, *scan) for scan in scans]) for own in (model, half)]
    assert errors[0] < most_mm < errors[1]


@pytest.mark.parametrize("seed", range(8))
def test_points_follow_the_scan_to_any_oblique_place(seed, cardiac_model, demo_image):
    rng = np.random.default_rng(seed)
    move = affine(Rotation.random(random_state=rng).as_matrix(), rng.normal(0, 200, 3))
    grid = Grid(demo_image.GetSize(), move @ index_to_lps_of(demo_image))
    result = cardiac_model.detect(to_image(sitk.GetArrayFromImage(demo_image), grid))
    moved = {label: transform(move, point) for label, point in read_markups(DEMO_POINTS).items()}
    assert errors_mm(result, moved).mean() < 5
    assert not result.messages


@pytest.mark.parametrize("seed", range(2))
def test_storage_order_and_format_change_nothing(seed, cardiac_model, demo_image, tmp_path):
    rng = np.random.default_rng(seed)
    # The first lies exactly between two storage orders.
    turn = Rotation.random(random_state=rng) if seed else Rotation.from_euler("z", 45, True)
    demo_image.SetDirection(turn.as_matrix().ravel())
    expected = cardiac_model.detect(demo_image).points_lps_mm
    for order in permutations(range(3)):
        stored = sitk.PermuteAxes(sitk.Flip(demo_image, (rng.random(3) < 0.5).tolist()), order)
        for suffix in (".nii.gz", ".nrrd", ".mha"):
            sitk.WriteImage(stored, tmp_path / f"scan{suffix}")
            found = cardiac_model.detect(tmp_path / f"scan{suffix}").points_lps_mm
            assert np.linalg.norm(found - expected, axis=1).max() < 0.5


def test_a_mirroring_header_is_seen_through_and_reported(cardiac_model, demo_image):
    mirrored = sitk.GetImageFromArray(sitk.GetArrayFromImage(demo_image)[::-1])
    mirrored.CopyInformation(demo_image)
    top = demo_image.TransformIndexToPhysicalPoint((0, 0, demo_image.GetDepth() - 1))[2]
    total = top + demo_image.GetOrigin()[2]
    points = {n: (x, y, total - z) for n, (x, y, z) in read_markups(DEMO_POINTS).items()}
    result = cardiac_model.detect(mirrored)
    assert errors_mm(result, points).mean() < 5
    assert "mirrored" in result.messages[0]


@pytest.mark.native
@pytest.mark.parametrize("shape", [(10, 200, 200), (2, 2, 2), (3, 300, 5)])
@pytest.mark.parametrize("smoothing", [None, 0, 4])
def test_nothing_is_found_in_blanks_and_noise(smoothing, shape, cardiac_model):
    voxels = np.zeros(shape)
    if smoothing is not None:
        voxels = ndimage.gaussian_filter(
            np.random.default_rng(0).random(shape), (0, smoothing, smoothing)
        )
    result = cardiac_model.detect(to_image(voxels, Grid(shape[::-1], np.diag([1.5, 1.5, 10, 1]))))
    assert "found" not in {point.status for point in result.landmarks}
    assert "did not recognise" in result.messages[0]


def test_a_spacing_in_micrometres_is_named_as_the_cause(cardiac_model, demo_image):
    demo_image.SetSpacing([1000 * side for side in demo_image.GetSpacing()])
    result = cardiac_model.detect(demo_image)
    assert {point.status for point in result.landmarks} == {"absent"}
    assert "spacing" in result.messages[0]


@pytest.mark.real_scans
def test_mean_error_on_the_test_set(cardiac_model, real_data):
    summary = evaluate(cardiac_model, load_dataset(real_data / "cardiac_mr" / "test")).summary()
    assert summary["cases"] == 40
    assert summary["mean_mm"] <= 5.0


@pytest.mark.real_scans
def test_no_heart_is_found_in_other_anatomy(cardiac_model, real_data):
    scans = [*real_data.glob("neck_ct/test/images/*"), *real_data.glob("mouse_skull/test/images/*")]
    statuses = {point.status for scan in scans for point in cardiac_model.detect(scan).landmarks}
    assert len(scans) == 26
    assert "found" not in statuses


@pytest.mark.real_scans
def test_scans_as_their_owners_saved_them(cardiac_model, real_data):
    folder = real_data / "as_published"
    assert evaluate(cardiac_model, load_dataset(folder / "cardiac")).summary()["mean_mm"] <= 8
    assert (
        "mirrored" in cardiac_model.detect(next(folder.glob("cardiac/images/patient*"))).messages[0]
    )
    for model in (cardiac_model, load_model("neck-ct")):
        for torso in (folder / "torso_ct").iterdir():
            assert "found" not in {point.status for point in model.detect(torso).landmarks}
