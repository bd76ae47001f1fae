"""Scans that are cut off, masked, mixed up or foreign must give no sure and wrong point."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from landmark_detector import Settings, load_dataset, load_model, train
from landmark_detector.core.geometry import Grid, affine, transform
from landmark_detector.core.resources import resource
from landmark_detector.core.scan import Scan, to_image
from landmark_detector.detection.candidate import Beam, Candidate
from landmark_detector.detection.pose_models import AnyPose, InSlices
from landmark_detector.detection.standardising import standardised
from landmark_detector.io.markups import read_markups
from phantoms import bent_demo, errors_mm, phantom, specimen, write_dataset


def like(voxels, image):
    made = sitk.GetImageFromArray(np.asarray(voxels, np.float32))
    made.CopyInformation(image)
    return made


def statuses(result):
    return {point.status for point in result.landmarks}


@pytest.mark.parametrize("blanked", [False, True])
@pytest.mark.parametrize(("kept", "lost"), [(slice(5), "mitral_centre"), (slice(4, None), "apex")])
def test_a_stack_that_stops_short_says_so(kept, lost, blanked, cardiac_model, demo_image):
    voxels = np.zeros(demo_image.GetSize()[::-1])
    voxels[kept] = sitk.GetArrayFromImage(demo_image)[kept]
    result = cardiac_model.detect(like(voxels, demo_image) if blanked else demo_image[:, :, kept])
    assert result[lost].status != "found"
    assert any("short of" in own and lost in own for own in result.messages)
    assert result.measurements[0].status != "found"


@pytest.mark.parametrize("depth_mm", [12, 25])
def test_a_ct_that_ends_above_the_chin_says_so(depth_mm):
    image = sitk.ReadImage(resource("Demo", "neck-ct.nii.gz"))
    chin = read_markups(resource("Demo", "neck-ct.mrk.json"))["chin"]
    cut = image.TransformPhysicalPointToIndex(np.add(chin, (0, 0, depth_mm)))[2]
    result = load_model("neck-ct").detect(image[:, :, cut:])
    assert result["chin"].status != "found"
    assert any("cut off" in message and "chin" in message for message in result.messages)


@pytest.mark.parametrize("name", ["cardiac-sax", "neck-ct"])
def test_slices_out_of_order_give_no_radii_and_no_measurements(name):
    image = sitk.ReadImage(resource("Demo", f"{name}.nii.gz"))
    voxels = sitk.GetArrayFromImage(image)
    by_name = sorted(range(len(voxels)), key=lambda k: str(k + 2))
    result = load_model(name).detect(like(voxels[by_name], image))
    assert "out of order" in result.messages[0]
    assert "doubtful" in statuses(result) <= {"doubtful", "absent"}
    assert {point.radius90_mm for point in result.landmarks} == {None}
    assert {reading.value for reading in result.measurements} == {None}


def test_slices_thicker_than_the_models_are_told_of_and_widen_the_radii(cardiac_model, demo_image):
    usual, thick = (cardiac_model.detect(demo_image[:, :, ::step]) for step in (1, 2))
    assert any("slices are 18 mm, and those were 5 to 10 mm" in own for own in thick.messages)
    assert thick["LV_lateral"].radius90_mm > np.hypot(0.8 * usual["LV_lateral"].radius90_mm, 4)


def test_a_model_of_three_cases_finds_nothing_without_the_anatomy(tmp_path):
    model = train(load_dataset(write_dataset(tmp_path, range(3))), Settings().scaled(0.02))
    image, rng = phantom(100)[0], np.random.default_rng(0)
    noise = [
        like(ndimage.gaussian_filter(rng.random(image.GetSize()[::-1]), (0, s, s)), image)
        for s in (0, 1, 2, 4, 8)
    ]
    assert "found" in statuses(model.detect(phantom(0)[0]))
    for other in (*noise, image[:12], image[:, 48:]):
        assert "found" not in statuses(model.detect(other))


@pytest.mark.parametrize("seed", range(100, 103))
def test_a_specimen_is_found_in_a_pose_that_training_never_saw(seed, specimen_model):
    image, points = specimen(seed, Rotation.from_rotvec([np.pi, 0.1 * (seed - 101), 0]).as_matrix())
    result = specimen_model.detect(image)
    assert errors_mm(result, points).mean() < 3
    assert "found" in statuses(result)


def test_a_mirrored_specimen_is_told_of(specimen_model):
    image, points = specimen(100, np.diag([1.0, -1, 1]))
    result = specimen_model.detect(image)
    assert errors_mm(result, points).mean() < 3
    assert "mirrored" in result.messages[0]


def test_a_second_specimen_is_told_of_and_a_pin_chooses(specimen_model):
    image, points = specimen(100, np.eye(3))
    twins = sitk.Tile([image, image], (2, 1, 1))
    twins.SetOrigin(image.GetOrigin())
    result = specimen_model.detect(twins)
    assert statuses(result) == {"doubtful"}
    assert "twice, 13" in result.messages[0]
    for shift in (0, 138):
        chosen = {label: np.add(at, (shift, 0, 0)) for label, at in points.items()}
        pinned = specimen_model.correct(result, {"top": chosen["top"]})
        assert errors_mm(pinned, chosen).mean() < 3
        assert "found" in statuses(pinned)
        assert not pinned.messages


def test_a_masked_background_makes_no_point_absent(specimen_model):
    for seed in range(100, 104):
        image, points = specimen(seed, np.eye(3))
        result = specimen_model.detect(sitk.Threshold(image, 850, 1e4))
        # The dark ball goes with the background.
        assert {p.label for p in result.landmarks if p.status == "absent"} <= {"dark"}
        assert np.nanmean(errors_mm(result, points)) < 3


def test_a_near_tie_is_passed_on_as_a_distance():
    def at(x, log_odds):
        return Candidate(np.eye(4), np.array([[x, 0.0, 0]]), np.ones(1), log_odds)

    [best] = Beam(1, 0, 8, tie_gap=0.5).narrow([at(30, -0.4), at(0, 0), at(90, -0.6)])
    assert (best.points_lps_mm[0, 0], *best.tie_mm) == (0, 30)


@pytest.mark.parametrize("pose_model", [InSlices(), AnyPose()])
@pytest.mark.parametrize("seed", range(20))
def test_the_standard_grid_ignores_last_digits_and_leads_back_exactly(seed, pose_model):
    rng = np.random.default_rng(seed)
    voxels = rng.integers(0, 9, (6, 20, 24))
    linear = Rotation.random(random_state=rng).as_matrix() * rng.uniform((1, 1, 5), (2, 2, 9))
    exact = affine(linear, rng.normal(0, 99, 3))
    (one, to_lps), (other, _) = (
        standardised(Scan(voxels, own), pose_model) for own in (exact, exact.astype(np.float32))
    )
    np.testing.assert_array_equal(one.grid.index_to_lps, other.grid.index_to_lps)
    np.testing.assert_allclose(to_lps @ one.grid.index_to_lps, exact, atol=1e-9)
    np.testing.assert_allclose(to_lps[:3, :3].T @ to_lps[:3, :3], np.eye(3), atol=2e-3)


@pytest.mark.parametrize("name", ["cardiac-sax", "neck-ct"])
def test_points_depend_neither_on_the_scans_place_nor_on_its_last_row(name):
    model, (image, _) = load_model(name), bent_demo(name, 0)
    scan, points = Scan.from_image(image), model.detect(image).points_lps_mm
    for less in (image[1:], image[:-1], image[:, 1:], image[:, :-1]):
        assert np.linalg.norm(model.detect(less).points_lps_mm - points, axis=1).max() < 1
    move = affine(np.eye(3), np.array([123.456, -7.7, 0.31]))
    moved = to_image(scan.voxels, Grid(scan.grid.size, move @ scan.grid.index_to_lps))
    np.testing.assert_allclose(
        model.detect(moved).points_lps_mm, transform(move, points), atol=1e-6
    )


@pytest.mark.real_scans
@pytest.mark.parametrize("lost", ["apex", "mitral_centre"])
def test_real_stacks_that_lack_30_mm_rarely_have_that_end_found(lost, cardiac_model, real_data):
    found = []
    for case in load_dataset(real_data / "cardiac_mr" / "test").cases:
        image = sitk.ReadImage(case.scan_path)
        end = image.TransformPhysicalPointToIndex(case.points_lps_mm[lost])[2]
        lacking = round(30 / image.GetSpacing()[2])
        kept = slice(end + lacking, None) if lost == "apex" else slice(end + 1 - lacking)
        if image[:, :, kept].GetDepth() > 1:
            found.append(cardiac_model.detect(image[:, :, kept])[lost].status == "found")
    assert len(found) >= 38
    assert np.mean(found) <= 0.05
