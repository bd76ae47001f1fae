from itertools import permutations, product

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from landmark_detector.core.geometry import (
    Grid,
    affine,
    degrees_between,
    transform,
    turn_about_z,
    turn_by,
)
from landmark_detector.core.scan import Scan, to_image
from landmark_detector.detection.features import FeatureGrid, FeatureVolume, Region
from landmark_detector.training.mean_shape import along_own_axes
from landmark_detector.training.symmetry import find_symmetry
from phantoms import anatomy_of
from stratified_forest.channels import INTENSITY, Channels


def random_grid(rng, size=(7, 8, 9), spacing=None):
    spacing = rng.uniform(0.5, 3, 3) if spacing is None else spacing
    return Grid(
        size, affine(Rotation.random(random_state=rng).as_matrix() * spacing, rng.normal(0, 50, 3))
    )


def random_anatomy(rng, kind):
    shape = rng.normal(0, 30, (6, 3))
    return anatomy_of(kind, shape - shape.mean(axis=0), 50.0)


@pytest.mark.parametrize("seed", range(5))
def test_every_storage_order_gives_the_same_scan(seed):
    rng = np.random.default_rng(seed)
    image = to_image(rng.random((9, 8, 7)), random_grid(rng))
    first = Scan.from_image(image)
    index = rng.integers(0, 7, 3)
    stored = image.TransformPhysicalPointToIndex(transform(first.grid.index_to_lps, index))
    assert first.voxels[tuple(index[::-1])] == pytest.approx(image[stored])

    for order, flips in product(permutations(range(3)), product((False, True), repeat=3)):
        scan = Scan.from_image(sitk.Flip(sitk.PermuteAxes(image, order), flips))
        np.testing.assert_array_equal(scan.voxels, first.voxels)
        np.testing.assert_allclose(scan.grid.index_to_lps, first.grid.index_to_lps, atol=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_shrinking_and_sampling_keep_world_positions(seed):
    rng = np.random.default_rng(seed)
    grid, slope = random_grid(rng, (36, 36, 36), (1, 1.5, 2)), rng.normal(size=3)

    def ramp(on):
        return (transform(on.index_to_lps, np.indices(on.size[::-1]).T[..., ::-1]) @ slope).T

    target = random_grid(rng, (4, 4, 4))
    target.index_to_lps[:3, 3] = grid.corners_lps_mm.mean(axis=0)
    shrunk = Scan(ramp(grid), grid.index_to_lps).shrunk(4)

    assert shrunk.grid.size == (9, 18, 18)
    np.testing.assert_allclose(shrunk.sample(target), ramp(target), atol=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_a_similarity_is_recovered_from_incomplete_points(seed):
    rng = np.random.default_rng(seed)
    anatomy = random_anatomy(rng, "patient")
    pose = affine(
        Rotation.random(random_state=rng).as_matrix() * rng.uniform(0.6, 1.6), rng.normal(0, 90, 3)
    )
    points = anatomy.place(pose)
    points[rng.integers(6)] = np.nan

    fitted = anatomy.fit_pose(points, np.eye(4))

    np.testing.assert_allclose(fitted, pose, atol=1e-3)
    described = anatomy.describe_pose(pose, np.eye(4))
    np.testing.assert_allclose(
        anatomy.described_pose(described, np.eye(4), pose[:3, 3]), pose, atol=1e-9
    )


@pytest.mark.parametrize("signs", [(1, 1, 1), (1, -1, -1), (1, 1, -1), (1, -1, 1)])
@pytest.mark.parametrize("seed", range(4))
def test_a_stacks_true_pose_is_found_whichever_way_it_runs(seed, signs):
    rng = np.random.default_rng(seed)
    anatomy = random_anatomy(rng, "stack")
    grid = random_grid(rng, spacing=(1.2, 1.2, 8))
    scan = Scan.from_array(np.zeros(grid.size[::-1]), grid.index_to_lps)
    size = rng.uniform(0.7, 1.3)
    within = affine(turn_about_z(rng.uniform(-3, 3)) * signs * (size, size, 1), rng.normal(0, 9, 3))
    pose = anatomy.pose_model.scan_pose(scan) @ within

    np.testing.assert_allclose(anatomy.true_pose(anatomy.place(pose), scan), pose, atol=1e-3)
    assert abs(pose[:3, 2] @ grid.index_to_lps[:3, 2]) == pytest.approx(8)


def test_a_mean_of_rotations_is_circular():
    anatomy = random_anatomy(np.random.default_rng(0), "stack")
    poses = [affine(turn_about_z(np.radians(degrees))) for degrees in (170, -170)]
    mean = np.mean([anatomy.describe_pose(pose, np.eye(4)) for pose in poses], axis=0)
    pose = anatomy.described_pose(mean, np.eye(4), np.zeros(3))
    assert degrees_between(pose[:3, :3], np.eye(3)) == pytest.approx(180, abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_symmetry_is_found_in_any_pose_and_only_where_it_is(seed):
    rng = np.random.default_rng(seed)
    half = rng.normal((40, 0, 0), (10, 25, 50), (5, 3))
    shape = np.vstack([half, half * (-1, 1, 1), [(0, 9, 4)]]) + rng.normal(0, 0.5, (11, 3))
    shape = (shape - shape.mean(axis=0)) @ turn_by(rng.normal(size=3))
    symmetry = find_symmetry(anatomy_of("patient", shape, 60.0))
    assert symmetry.partners.tolist() == [5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 10]
    assert find_symmetry(random_anatomy(rng, "patient")) is None


def test_turning_by_a_vector_matches_scipy():
    for vector in [np.zeros(3), *np.random.default_rng(0).normal(0, 2, (5, 3))]:
        np.testing.assert_allclose(
            turn_by(vector), Rotation.from_rotvec(vector).as_matrix(), atol=1e-12
        )


@pytest.mark.parametrize("seed", range(20))
def test_a_shape_is_turned_onto_its_own_axes_the_short_way(seed):
    rng = np.random.default_rng(seed)
    shape = rng.normal(size=(9, 3)) @ rng.normal(size=(3, 3))
    turned = along_own_axes(anatomy_of("patient", shape, 1.0)).mean_shape_mm

    turn = np.linalg.lstsq(shape, turned, rcond=None)[0]
    np.testing.assert_allclose(turn @ turn.T, np.eye(3), atol=1e-9)
    assert np.linalg.det(turn) > 0
    assert np.degrees(Rotation.from_matrix(turn).magnitude()) < 63
    np.testing.assert_allclose(np.triu(turned.T @ turned, 1), 0, atol=1e-9)


@pytest.mark.parametrize("kind", ["stack", "patient"])
def test_a_views_window_does_not_depend_on_the_length_of_its_rows(kind):
    channels = Channels(np.ones(3), np.zeros((0, 3)), np.array([[INTENSITY, 0, 0, 0]]))
    feature_grid, anatomy = (
        FeatureGrid(1.0, channels, np.ones(3, int)),
        anatomy_of(kind, np.eye(3), 1.0),
    )
    noise = np.random.default_rng(0).random((210, 200, 42))
    for width in range(9, 40):
        # The first column is dark. A step of whole rows would see no other.
        scan = Scan(noise * (np.arange(42) > 0), np.eye(4))
        for depth in (20, 200):
            region = Region(np.eye(4), np.zeros(3), np.array([width, 200, depth]) - 1)
            levels = FeatureVolume(scan, region, feature_grid, anatomy).planes[0, 1:-1, 1:-1, 2:-1]
            assert np.mean(levels == 255) < 0.04
