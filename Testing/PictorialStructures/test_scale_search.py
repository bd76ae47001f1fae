import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon
from scipy.special import expit
from scipy.stats import mannwhitneyu

from pictorial_structures.measures import MEASURES, LocalMaps, parse_criterion
from pictorial_structures.scale_search import ScaleScores, Trainer, candidate_scales

VOXELS = np.indices((15, 15, 15)).T[..., ::-1].transpose(2, 1, 0, 3)


def bump(centre, height):
    return height - 0.5 * np.sum((VOXELS - centre) ** 2, axis=-1)


@pytest.fixture
def known():
    """Each map has a peak near the truth; the first two have a higher one far off."""
    rng = np.random.default_rng(0)
    truth, near = 7 + rng.uniform(-0.5, 0.5, (8, 3)), rng.normal(0, 0.6, (8, 3))
    highest = near.copy()
    highest[:2] = (5, -4, 3), (-4, 5, -4)
    maps = [
        np.maximum(bump(t + n, 1), bump(t + h, 2 if s < 2 else -9))
        for s, (t, n, h) in enumerate(zip(truth, near, highest, strict=True))
    ]
    local = LocalMaps(np.array(maps), truth, 2.0)
    return (
        local,
        dict(zip(MEASURES, local.score(np.ones((1, 8)))[:, 0], strict=True)),
        near,
        highest,
    )


def test_error_measures(known):
    _, scores, near, highest = known
    for name, errors in (("max", highest), ("nearest", near)):
        assert scores[f"E{name}"] == pytest.approx(np.mean(np.sum(errors**2, axis=1)))
        assert scores[f"SpC{name}"] == pytest.approx(np.linalg.det(np.cov(errors.T, bias=True)))
    assert scores["Dfail"] == 0.25


def test_histogram_measures(known):
    local, scores, *_ = known

    def histogram(values):
        pooled = values.reshape(5, 3, 5, 3, 5, 3).max(axis=(1, 3, 5)).ravel()
        return (125 * pooled) ** 6 / np.sum((125 * pooled) ** 6)

    found = [histogram(expit(values)) for values in local.log_odds]
    ideal = [histogram(np.exp(bump(truth, 0) / 4)) for truth in local.truth]
    assert scores["Comp"] == pytest.approx(
        np.mean(jensenshannon(found, ideal, axis=1) ** 2), rel=1e-4
    )
    window = np.exp(-0.5 * np.sum((np.indices((5, 5, 5)) - 2) ** 2, axis=0)).ravel()
    pairs = [
        window @ (a * np.log(2 * a / (a + b)) + b * np.log(2 * b / (a + b))) / 2
        for a in found
        for b in found
    ]
    assert scores["AppC"] == pytest.approx(np.mean(pairs), rel=1e-4)


def test_detection_measures(known):
    local, scores, *_ = known
    right = np.array([bump(truth, 0) >= -2 for truth in local.truth])
    positives, negatives = local.log_odds[right], local.log_odds[~right]
    area = mannwhitneyu(positives, negatives).statistic / positives.size / negatives.size
    hits = right.ravel()[np.argsort(-local.log_odds.ravel())]
    precision, recall = hits.cumsum() / np.arange(1, hits.size + 1), hits.cumsum() / hits.sum()
    assert 1 - scores["AUC"] == pytest.approx(area, abs=1e-3)
    assert 1 - scores["AP"] == pytest.approx(
        np.maximum.accumulate(precision[::-1])[::-1][hits].mean(), abs=0.03
    )
    assert 1 - scores["F"] == pytest.approx(
        np.max((2 * precision * recall)[hits] / (precision + recall)[hits]), abs=0.02
    )


def test_a_bootstrap_scores_as_its_scans_drawn_out_would(known):
    local, counts = known[0], np.array([2, 0, 1, 3, 0, 1, 1, 2])
    drawn = LocalMaps(*(np.repeat(a, counts, axis=0) for a in (local.log_odds, local.truth)), 2.0)
    np.testing.assert_allclose(local.score(counts[None]), drawn.score(np.ones((1, 10))), rtol=1e-6)


def test_ranks_are_fused_and_freedom_is_respected():
    scales = [(2, 2, 2), (4, 4, 4), (6, 6, 6), (2, 4, 6)]
    scores = np.zeros((3, 4, len(MEASURES), 1))
    scores[:, :, 0, 0] = [[1, 2, 3, 0], [1, 2, 3, 9], [3, 1, 2, 9]]
    scores[:, :, 2, 0] = scores[:, :, 8, 0] = [[9, 5, 7, 8], [9, 5, 7, 8], [9, 8, 1, 7]]
    table = ScaleScores(scales, scores)
    assert table.choose(["Emax"], "anisotropic").tolist() == [3, 0, 1]
    assert table.choose(["Emax"], "isotropic").tolist() == [0, 0, 1]
    assert len(set(table.choose(["Emax"], "shared"))) == 1
    # Being first by one measure does not outweigh being last by two.
    assert table.choose(parse_criterion("c1"), "anisotropic").tolist() == [1, 1, 2]


def test_criteria_are_named_or_listed():
    assert parse_criterion("C3") == ("Emax", "AppC", "Comp")
    assert parse_criterion("emax, SpC,auc") == ("Emax", "SpCmax", "AUC")
    with pytest.raises(ValueError, match="'best' is not one of"):
        parse_criterion("best")


def test_the_search_stretches_a_patch_to_reach_the_only_cue():
    """A point in the middle of a rod can be placed along it only by seeing the rod's ends."""
    rng = np.random.default_rng(0)
    points = 16 + rng.uniform(-2, 2, (24, 1, 3))
    volumes = []
    for i, j, k in points[:, 0]:
        z, y, x = np.indices((32, 32, 32))
        rod = np.clip(2 - np.hypot(x - i, y - j), 0, 1) * np.clip(6.5 - np.abs(z - k), 0, 1)
        volumes.append((rng.normal(80, 4, rod.shape) + 150 * rod).astype(np.uint8))
    trainer, scales = Trainer(volumes, points, 16, seed=0), candidate_scales((4, 16), "anisotropic")

    table = ScaleScores(scales, trainer.score(0, trainer.learn(0, scales), 10)[None])

    assert scales[table.choose(parse_criterion("C1"), "anisotropic")[0]][2] == 16
    assert {scales[n][2] for n in table.choose_per_bootstrap(["Emax"], "anisotropic")[:, 0]} == {16}
