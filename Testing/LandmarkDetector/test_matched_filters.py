from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from landmark_detector import Settings, load_dataset, load_model, save_model, train
from landmark_detector.core.geometry import Grid, affine, transform, untransform
from landmark_detector.core.scan import Scan
from landmark_detector.detection.candidate import Candidate, Context
from landmark_detector.detection.stages.matched_filters import MatchedFilters
from landmark_detector.training.examples import Example
from landmark_detector.training.stages.matched_filters import MatchedFilterSettings
from phantoms import anatomy_of, cascade_over, errors_mm, phantom, write_dataset

SHAPE = np.array([[-7.0, -4, 0], [8, -3, 0], [-1, 7, 0]])
ANATOMY = anatomy_of("patient", SHAPE, 7.7)
MISS = np.array([1.0, 1.0, 0.1])


def sheet(seed, depth):
    """A thin sheet at any angle, with a faint dark spot at each landmark; and its pose."""
    rng = np.random.default_rng(seed)
    grid = Grid((44, 44, 44), affine(np.eye(3), np.full(3, -21.5)))
    pose = affine(Rotation.from_rotvec(rng.normal(0, 2, 3)).as_matrix(), rng.normal(0, 1, 3))
    places = untransform(pose, transform(grid.index_to_lps, np.indices(grid.size).T))
    gaps = np.linalg.norm(places[..., None, :2] - SHAPE[:, :2], axis=-1).min(axis=-1)
    values = np.exp(-(places[..., 2] ** 2) / 2) * (1 - depth * np.exp(-(gaps**2) / 2))
    scan = Scan(100 * np.abs(values + rng.normal(0, 0.01, grid.size)), grid.index_to_lps)
    return Example(scan, transform(pose, SHAPE), None, seed, seed), pose


def astray(pose, points, rng):
    misses = rng.normal(0, MISS, points.shape) @ pose[:3, :3].T
    return replace(Candidate.at(pose, ANATOMY), points_lps_mm=np.nan_to_num(points) + misses)


def trained_on_sheets(depth, threads=1):
    examples = [sheet(seed, depth)[0] for seed in range(12)]
    cascade = cascade_over(examples, ANATOMY, 4, threads)
    cascade.then(lambda e: astray(e.true_pose, e.example.points_lps_mm, e.rng))
    return MatchedFilterSettings(detail=10.78).train(cascade).whole  # steps of 0.5 mm


def errors_before_and_after(stage, depth):
    rng, errors = np.random.default_rng(0), []
    for example, pose in (sheet(seed, depth) for seed in range(100, 112)):
        start = astray(pose, example.points_lps_mm, rng)
        [slid] = stage.run(Context(example.scan, ANATOMY), [start])
        errors.append([c.points_lps_mm - example.points_lps_mm for c in (start, slid)])
    return np.linalg.norm(errors, axis=3).mean(axis=(0, 2))


@pytest.fixture(scope="module")
def stage():
    return trained_on_sheets(0.3)


def test_points_slide_along_a_sheet_onto_their_marks(stage):
    assert np.all(np.abs(stage.windows.axes[:, 2, 2]) > 0.98)
    before, after = errors_before_and_after(stage, 0.3)
    assert after < 0.4 * before


def test_filters_do_no_harm_where_there_is_no_mark():
    before, after = errors_before_and_after(trained_on_sheets(0.0), 0.0)
    assert after < 1.03 * before


def test_gain_and_offset_move_no_point(stage):
    example, pose = sheet(100, 0.3)
    start, scan = astray(pose, example.points_lps_mm, np.random.default_rng(0)), example.scan
    usual, altered = (
        stage.run(Context(Scan(voxels, scan.grid.index_to_lps), ANATOMY), [start])[0].points_lps_mm
        for voxels in (scan.voxels, 7 * scan.voxels - 1000)
    )
    np.testing.assert_allclose(altered, usual, atol=1e-3)


@pytest.mark.parametrize("level", [0, 0.1, -1000])
def test_points_stay_in_a_blank_and_at_the_scans_edge(stage, level):
    example, pose = sheet(100, 0.3)
    blank = Scan(np.full_like(example.scan.voxels, level), example.scan.grid.index_to_lps)
    inside = Candidate.at(pose, ANATOMY)
    at_edge = replace(inside, points_lps_mm=inside.points_lps_mm * (1, 1, 0) + (0, 0, 21.5))
    for scan, start in ((blank, inside), (example.scan, at_edge)):
        [slid] = stage.run(Context(scan, ANATOMY), [start])
        np.testing.assert_allclose(slid.points_lps_mm, start.points_lps_mm, atol=1e-6)


def test_threads_do_not_change_the_filters(stage):
    np.testing.assert_array_equal(trained_on_sheets(0.3, threads=2).filters, stage.filters)


def test_only_scans_with_fine_detail_get_filters_and_they_are_saved(stack_model, tmp_path):
    dataset = load_dataset(write_dataset(tmp_path, range(8), stack=False, label_maps=False))
    usual = Settings(method="forest").scaled(0.02)
    # For a quarter of the usual detail, these scans are fine.
    stages = [
        replace(own, detail=own.detail / 4, least_detail=own.least_detail / 4)
        if own.title in ("Local forests", "Matched filters")
        else own
        for own in usual.forest_stages
    ]
    model = train(dataset, replace(usual, forest_stages=tuple(stages)))
    save_model(model, tmp_path / "model")

    assert sum(isinstance(own, MatchedFilters) for own in model.stages) == 1
    assert not any(isinstance(own, MatchedFilters) for own in stack_model.stages)
    image, _, points = phantom(100, stack=False)
    result = load_model(tmp_path / "model").detect(image)
    assert result.landmarks == model.detect(image).landmarks
    assert errors_mm(result, points).mean() < 2.0
