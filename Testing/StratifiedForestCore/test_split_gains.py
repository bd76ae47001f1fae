from dataclasses import replace

import numpy as np
import pytest

from forest_references import random_samples
from stratified_forest import _core

pytestmark = pytest.mark.native
CLASSIFICATION, REGRESSION, STRATIFICATION = range(3)
FEATURES = np.array([[0, 6], [1, 6], [2, 6], [3, 4], [0, 5]])


def entropy(labels):
    def impurity(chosen):
        shares = np.bincount(labels[chosen].astype(int)) / chosen.sum()
        return -chosen.sum() * np.sum(shares[shares > 0] * np.log(shares[shares > 0]))

    return impurity


def log_determinants(samples):
    def impurity(chosen):
        total = 0.0
        for offsets in samples.offsets.transpose(1, 0, 2):
            known = samples.on_surface & ~np.isnan(offsets[:, 0])
            count = np.sum(known & chosen)
            if count:
                parent, own = (
                    np.cov(offsets[rows].T, bias=True) for rows in (known, known & chosen)
                )
                covariance = (count * own + 4 * parent) / (count + 4) + np.eye(3)
                total += count * np.linalg.slogdet(covariance)[1]
        return total

    return impurity


def pose_deviations(samples):
    poses = samples.poses[samples.images]

    def impurity(chosen):
        terms = [
            p[chosen].var(axis=0).sum() / p.var(axis=0).sum() for p in (poses[:, :2], poses[:, 2:])
        ]
        return chosen.sum() * np.mean(terms)

    return impurity


def gains(samples, impurity, least=10):
    """The gain of every split that the core may try."""
    sources = np.c_[samples.values.astype(int), np.zeros(len(samples.values), int)]
    found = {}
    for first, second in FEATURES.tolist():
        values = sources[:, first] - sources[:, second]
        for threshold in values.min() + (np.ptp(values) // 8 + 1) * np.arange(1, 8):
            left = values < threshold
            if min(left.sum(), (~left).sum()) >= least:
                gain = impurity(left | ~left) - impurity(left) - impurity(~left)
                found[first, second, threshold] = gain / len(values)
    return found


def assert_best(samples, objective, impurity, informative_probe):
    *split, gain = _core.best_split(samples, FEATURES, objective, 10, 1)
    expected = gains(samples, impurity)
    assert gain == pytest.approx(expected[tuple(split)], rel=2e-3)
    assert gain == pytest.approx(max(expected.values()), rel=2e-3)
    assert split[0] == informative_probe


@pytest.mark.parametrize("seed", range(6))
def test_classification_gain(seed):
    samples = random_samples(np.random.default_rng(seed))
    assert_best(samples, CLASSIFICATION, entropy(samples.on_surface), 1)


@pytest.mark.parametrize("seed", range(6))
def test_structured_gain_separates_the_patches_principal_axis(seed):
    rng = np.random.default_rng(seed)
    samples = random_samples(rng)
    kinds = samples.values[:, 3].astype(int) - samples.values[:, 4] + rng.normal(0, 30, 300) > 0
    bits = (rng.random((2, 45)) < 0.5)[kinds.astype(int)] ^ (rng.random((300, 45)) < 0.05)
    samples = replace(
        samples, patches=np.packbits(bits, 1, bitorder="little"), patch_size=(5, 3, 3)
    )
    centred = bits - bits.mean(axis=0)
    labels = centred @ np.linalg.svd(centred, full_matrices=False)[2][0] > 0
    assert_best(samples, CLASSIFICATION, entropy(labels), 3)


@pytest.mark.parametrize("seed", range(6))
def test_regression_gain_with_missing_landmarks(seed):
    rng = np.random.default_rng(seed)
    samples = random_samples(rng)
    samples.offsets[rng.random(300) < 0.2, 1] = np.nan
    samples = replace(samples, on_surface=rng.random(300) < 0.8)
    assert_best(samples, REGRESSION, log_determinants(samples), 0)


@pytest.mark.parametrize("seed", range(6))
def test_stratification_gain(seed):
    samples = random_samples(np.random.default_rng(seed))
    assert_best(samples, STRATIFICATION, pose_deviations(samples), 2)


def test_a_stratum_needs_several_subjects():
    samples = random_samples(np.random.default_rng(0))
    samples.values[:, 2] = 200 * (samples.images == 0)
    only = FEATURES[2:3]
    assert _core.best_split(samples, only, STRATIFICATION, 1, 1) is not None
    assert _core.best_split(samples, only, STRATIFICATION, 1, 2) is None
