"""A model's error on a test set that has been altered in several ways.

python Testing/benchmarks/other_scanners.py MODEL TEST_SET
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import alterations
import numpy as np

import landmark_detector as ld
from landmark_detector.training.evaluation import missed_mm_for


def main(name, folder):
    model = ld.load_model(name)
    cases = ld.load_dataset(folder).relabelled(model.labels).cases
    kinds = {"As they are": lambda scan, rng: scan} | alterations.BOTH
    kinds |= alterations.CT if model.anatomy.intensity.is_absolute else alterations.MR

    def score(number):
        scan, truth = cases[number].read_scan(), cases[number].points_in_order(model.labels)
        rows = []
        for alter in kinds.values():
            result = model.detect(alter(scan, np.random.default_rng(number)), threads=1)
            errors = np.linalg.norm(result.points_lps_mm - truth, axis=1)
            found = [point.status == "found" for point in result.landmarks]
            rows.append([np.nan_to_num(errors, nan=missed_mm_for(model)), found])
        return np.array(rows)[..., ~np.isnan(truth[:, 0])]

    with ThreadPoolExecutor(2) as pool:
        means = np.concatenate(list(pool.map(score, range(len(cases)))), axis=2).mean(axis=2)
    for kind, (error, found) in zip(kinds, means, strict=True):
        print(f"| {kind} | {error:.2f} mm | {error / means[0, 0] - 1:+.0%} | {found:.0%} found |")


if __name__ == "__main__":
    main(*sys.argv[1:])
