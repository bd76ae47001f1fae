"""Properties of the Procrustes analysis, on shapes made from seeds."""

import numpy as np
import pytest
from scipy.spatial import procrustes

from landmark_detector.core.geometry import turn_by
from landmark_detector.core.procrustes import shape_agreement, shape_space, superimposed
from landmark_detector.report.cohort import CaseCard, write_cohort_page

seeds = pytest.mark.parametrize("seed", range(5))


def population(rng, cases=20, landmarks=15):
    return rng.normal(0, 10, (landmarks, 3)), rng.normal(0, 0.2, (cases, landmarks, 3))


def posed(rng, shapes):
    return np.array(
        [
            rng.uniform(0.2, 5) * shape @ turn_by(rng.normal(0, 2, 3)) + rng.normal(0, 100, 3)
            for shape in shapes
        ]
    )


def with_gaps(rng, shapes):
    return np.where(rng.random((*shapes.shape[:2], 1)) < 0.1, np.nan, shapes)


@seeds
def test_one_shape_in_any_pose_is_superimposed_exactly_despite_absent_points(seed):
    rng = np.random.default_rng(seed)
    points = with_gaps(rng, posed(rng, [population(rng)[0]] * 8))
    aligned = superimposed(points)
    assert np.array_equal(np.isnan(aligned), np.isnan(points))
    assert np.nanstd(aligned, axis=0).max() < 1e-7
    assert np.linalg.norm(np.nanmean(aligned, axis=0)) == pytest.approx(1)
    assert not shape_space(points).is_outlier.any()
    assert shape_agreement(points, points) is None


@seeds
def test_distances_are_those_of_a_pairwise_fit(seed):
    rng = np.random.default_rng(seed)
    points = posed(rng, np.add(*population(rng)))
    first, second = superimposed(points)[:2]
    expected = np.sqrt(procrustes(points[0], points[1])[2])
    assert np.linalg.norm(first - second) == pytest.approx(expected, rel=2e-3)


@seeds
def test_the_plot_does_not_depend_on_poses(seed):
    rng = np.random.default_rng(seed)
    points = with_gaps(rng, np.add(*population(rng)))
    assert shape_space(posed(rng, points)).scores == pytest.approx(
        shape_space(points).scores, abs=1e-7
    )


@seeds
def test_swapped_and_mirrored_points_are_outliers_and_absent_ones_are_not(seed):
    rng = np.random.default_rng(seed)
    points = np.add(*population(rng, 40))
    points[0, [0, 1]] = points[0, [1, 0]]
    points[1] *= (-1, 1, 1)
    points[2, :5] = points[3, :10] = np.nan
    space = shape_space(posed(rng, points))
    assert 3 not in space.cases
    assert space.cases[space.is_outlier].tolist() == [0, 1]


@seeds
def test_shrinking_towards_the_mean_lowers_the_variance_and_keeps_the_correlation(seed):
    rng = np.random.default_rng(seed)
    mean, deviations = population(rng)
    found = with_gaps(rng, posed(rng, mean + deviations / 2))
    agreement = shape_agreement(found, posed(rng, mean + deviations))
    assert agreement.variance_ratio == pytest.approx(0.25, abs=0.005)
    assert agreement.distance_correlation > 0.999
    unrelated = shape_agreement(mean + population(rng)[1], mean + deviations)
    assert unrelated.distance_correlation < 0.6


def test_four_cases_or_two_landmarks_are_too_few():
    points = np.add(*population(np.random.default_rng(0)))
    for few in (points[:4], points[:, :2], points * np.nan):
        assert shape_space(few) is None
        assert shape_agreement(few, few) is None


@pytest.mark.parametrize("count", [4, 5, 1000])
def test_the_cohort_page_plots_five_cases_or_more_and_names_the_outlier(count, tmp_path):
    points = np.add(*population(np.random.default_rng(0), count))
    points[3, 0] += 10
    cards = [CaseCard(f"<{n}>", "", "", False, None, False) for n in range(count)]
    write_cohort_page(tmp_path, "model", cards, [], points)
    page = (tmp_path / "cohort.html").read_text()
    assert page.count("<circle") == (count if count > 4 else 0)
    assert ("&lt;3&gt;</text>" in page) == (count > 4)
