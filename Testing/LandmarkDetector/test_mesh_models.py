"""A model from one mesh, with semi-landmarks, on other specimens."""

import numpy as np
import pytest
import SimpleITK as sitk

from landmark_detector import LandmarkError, add_case, check_dataset, load_dataset
from landmark_detector.core.curves import Curve
from landmark_detector.core.kriging import kriging
from landmark_detector.core.landmark import as_landmarks
from landmark_detector.core.surface import Surface, SurfaceScan
from landmark_detector.io.dataset import Case, Dataset
from landmark_detector.training.followers import tracked_labels
from phantoms import errors_mm
from specimens import BUMPS, CREST, PATCH, mesh_specimen, write_mesh_dataset


def without(scan, centre, radius_mm):
    vertices, triangles = scan.surface.vertices_lps_mm, scan.surface.triangles
    is_gone = np.linalg.norm(vertices - centre, axis=1) < radius_mm
    return SurfaceScan(Surface.cleaned(vertices, triangles[~is_gone[triangles].any(axis=1)]))


def test_points_end_on_the_surface_near_the_truth_and_within_their_radii(mesh_model):
    errors, radii = [], []
    for seed, vertices in ((1, 6000), (2, 2500), (3, 20_000)):
        scan, points = mesh_specimen(seed, vertices=vertices, semilandmarks=True)
        result = mesh_model.detect(scan)
        assert [point.label for point in result.landmarks] == list(points)
        found = result.points_lps_mm
        np.testing.assert_allclose(scan.surface.nearest(found), found, atol=1e-6)
        errors.append(errors_mm(result, points))
        radii.append([point.radius90_mm for point in result.landmarks])
    assert np.mean(np.array(errors)[:, : len(BUMPS)]) < 0.35
    assert np.mean(errors) < 0.5
    assert np.mean(np.less(errors, radii)) > 0.8
    assert np.median(radii) < 1.5


def test_semi_landmarks_have_no_forests_and_keep_their_curve(mesh_model):
    result = mesh_model.detect(mesh_specimen(1)[0])
    assert result.curves == mesh_model.curves == (CREST,)
    assert result.semilandmarks == {*CREST.labels, *PATCH}
    assert mesh_model.tracked_labels == tuple(BUMPS)
    steps = np.diff([result[label].position_lps_mm for label in CREST.labels], axis=0)
    assert np.all(np.sum(steps[1:] * steps[:-1], axis=1) > 0)
    every, own = (sitk.GetArrayFromImage(result.map("hough", label)) for label in (None, PATCH[0]))
    np.testing.assert_array_equal(own, every)


def test_a_pinned_semi_landmark_holds_and_draws_its_neighbours_along(mesh_model):
    scan, _ = mesh_specimen(1)
    before = mesh_model.detect(scan)
    label, beside = PATCH[12:14]
    shift = 0.6 * np.subtract(before[beside].position_lps_mm, before[label].position_lps_mm)
    after = mesh_model.correct(before, {label: before[label].position_lps_mm + shift})
    assert after[label].position_lps_mm == pytest.approx(before[label].position_lps_mm + shift)
    moved = np.subtract(after[beside].position_lps_mm, before[beside].position_lps_mm)
    assert moved @ shift > 0.15 * shift @ shift
    assert after["snout"] == before["snout"]


@pytest.mark.parametrize("label", ["horn_left", "tail", "flank-13"])
def test_a_point_on_a_broken_off_part_is_absent(label, mesh_model):
    scan, points = mesh_specimen(2, semilandmarks=True)
    result = mesh_model.detect(without(scan, points[label], 3))
    assert result[label].status == "absent"
    far = [own for own in points if np.linalg.norm(points[own] - points[label]) > 7]
    assert "absent" not in {result[own].status for own in far}


@pytest.mark.parametrize(("factor", "unit"), [(1e-3, "metres"), (0.1, "centi"), (1e3, "micro")])
def test_another_unit_is_named_and_gives_no_points(factor, unit, mesh_model):
    surface = mesh_specimen(1)[0].surface
    result = mesh_model.detect(
        SurfaceScan(Surface(surface.vertices_lps_mm * factor, surface.triangles))
    )
    assert f"as if it were in {unit}" in " ".join(result.messages)
    assert {point.status for point in result.landmarks} == {"absent"}


def test_another_shape_is_not_recognised(mesh_model):
    surface = mesh_specimen(1)[0].surface
    arms = surface.vertices_lps_mm - surface.vertices_lps_mm.mean(axis=0)
    ball = Surface(10 * arms / np.linalg.norm(arms, axis=1, keepdims=True), surface.triangles)
    assert "found" not in {p.status for p in mesh_model.detect(SurfaceScan(ball)).landmarks}


def test_meshes_and_volumes_are_not_mixed_up(mesh_model, cardiac_model, demo_image):
    with pytest.raises(LandmarkError, match="learnt from meshes"):
        mesh_model.detect(demo_image)
    with pytest.raises(LandmarkError, match="learnt from volumes"):
        cardiac_model.detect(mesh_specimen(1)[0])


def test_a_training_mesh_in_another_unit_is_named(tmp_path):

    write_mesh_dataset(tmp_path, [0, 1])
    scan, points = mesh_specimen(2)
    tiny = SurfaceScan(Surface(scan.surface.vertices_lps_mm / 1000, scan.surface.triangles))
    add_case(tmp_path, "tiny", tiny, as_landmarks({k: p / 1000 for k, p in points.items()}))
    with pytest.raises(LandmarkError, match=r"case tiny: .* metres"):
        check_dataset(load_dataset(tmp_path))


@pytest.mark.parametrize("seed", range(5))
def test_kriging_meets_its_sources_and_is_less_sure_away_from_them(seed):
    rng = np.random.default_rng(seed)
    sources = rng.normal(0, 10, (rng.integers(1, 12), 3)) * (1, 1, seed % 2)
    weights, variances = kriging(sources, np.vstack([sources, sources + 1, sources + 100]))
    count = len(sources)
    np.testing.assert_allclose(weights[:count], np.eye(count), atol=1e-3)
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    assert np.all(np.diff(variances.reshape(3, count), axis=0) > 0)


@pytest.mark.parametrize(("fixed", "semis", "count"), [(30, 300, 30), (0, 200, 8), (400, 0, 60)])
def test_a_bounded_number_of_points_get_forests(fixed, semis, count):
    places = np.random.default_rng(0).normal(size=(fixed + semis, 3))
    landmarks = tuple(as_landmarks({str(n): place for n, place in enumerate(places)}))
    following = tuple(point.label for point in landmarks[fixed:])
    dataset = Dataset(
        (Case("a", "a", None, landmarks),),
        curves=(Curve("c", following),) * bool(semis),
        semilandmarks=frozenset(following),
    )
    tracked = tracked_labels(dataset)
    assert len(tracked) == count
    assert not fixed or not set(tracked) & set(following)
