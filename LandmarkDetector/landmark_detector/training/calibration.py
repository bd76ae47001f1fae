"""Fitting radii and doubts to the errors on subjects that the trees never saw."""

from collections.abc import Sequence

import numpy as np

from landmark_detector.anatomy import Anatomy
from landmark_detector.confidence import Confidence
from landmark_detector.stages.candidate import Candidate
from landmark_detector.training.examples import Example

_COVERAGE = 0.9
_DOUBTED_SCANS = 0.05
_DOUBTED_POINTS = 0.03


def calibrate(
    found: Sequence[Candidate], examples: Sequence[Example], anatomy: Anatomy
) -> Confidence:
    truth = np.array([example.points_lps_mm for example in examples])
    errors = np.linalg.norm([candidate.points_lps_mm for candidate in found] - truth, axis=2)
    errors = np.maximum(errors, 0.01 * anatomy.radius_mm)
    known = ~np.isnan(errors)
    support = np.maximum([candidate.support for candidate in found], 1e-3).astype(float)
    typical_support, typical_error = np.median(support, axis=0), np.nanmedian(errors, axis=0)

    relative = (support / typical_support)[known]
    weakness, excess = -np.log(relative), np.log(errors / typical_error)[known]
    exponent = float(np.clip(weakness @ excess / (weakness @ weakness + 1e-3), 0, 2))
    factor = np.exp(np.quantile(excess - exponent * weakness, _COVERAGE))
    return Confidence(
        radii_mm=typical_error * factor,
        typical_support=typical_support,
        exponent=exponent,
        least_score=float(np.quantile([candidate.score for candidate in found], _DOUBTED_SCANS)),
        least_relative_support=float(np.quantile(relative, _DOUBTED_POINTS)),
    )
