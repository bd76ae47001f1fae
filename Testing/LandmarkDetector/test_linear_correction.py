from dataclasses import replace

import numpy as np
import pytest

from landmark_detector.core.geometry import affine, transform
from landmark_detector.core.scan import Scan
from landmark_detector.detection.candidate import Candidate
from landmark_detector.training.examples import Example
from landmark_detector.training.stages.linear_correction import LinearCorrectionSettings
from phantoms import anatomy_of, cascade_over

SCAN = Scan(np.zeros((4, 4, 4)), affine(40 * np.eye(3), np.full(3, -60.0)))


def cascade_of(subjects, landmarks, rng):
    """Each subject differs from the others by noise of 1 mm."""
    shapes = rng.normal(0, 20, (landmarks, 3)) + rng.normal(0, 1, (subjects, landmarks, 3))
    shapes -= shapes.mean(axis=1, keepdims=True)
    examples = [
        Example(SCAN, shape, None, subject, subject) for subject, shape in enumerate(shapes)
    ]
    anatomy = anatomy_of("patient", shapes.mean(axis=0), 35.0)
    return cascade_over(examples, anatomy, copies=1)


def error_left_by_correction(cascade, guess):
    """As a share of the error before it, both on subjects left out."""

    def start(augmented):
        candidate = Candidate.at(augmented.true_pose, cascade.anatomy)
        return replace(candidate, points_lps_mm=guess(augmented))

    def error(augmented):
        gaps = augmented.candidate.points_lps_mm - augmented.example.points_lps_mm
        return np.linalg.norm(gaps, axis=1)

    cascade.then(start)
    before = np.mean(list(cascade.visit("Before", error)))
    cascade.add(LinearCorrectionSettings().train(cascade))
    return np.mean(list(cascade.visit("After", error))) / before


@pytest.mark.parametrize("seed", range(3))
def test_where_nothing_can_be_learnt_validation_shows_no_gain(seed):
    cascade = cascade_of(16, 40, np.random.default_rng(seed))

    def mean_of_other_folds(augmented):
        others = [e for e in cascade.examples if cascade.fold_of(e) != augmented.fold]
        shape = np.mean([other.points_lps_mm for other in others], axis=0)
        return transform(augmented.true_pose, shape)

    assert error_left_by_correction(cascade, mean_of_other_folds) == pytest.approx(1, abs=0.02)


def test_noisy_points_are_drawn_to_the_usual_shape():
    cascade = cascade_of(40, 12, np.random.default_rng(0))

    def noisy(augmented):
        return augmented.example.points_lps_mm + augmented.rng.normal(0, 3, (12, 3))

    assert error_left_by_correction(cascade, noisy) < 0.5
