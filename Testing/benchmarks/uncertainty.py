"""A model's radii and statuses, what it finds where it should not, and what one pin gains.

python Testing/benchmarks/uncertainty.py MODEL TEST_SET [OTHER_SCAN...]
"""

import sys
import time

import numpy as np
from scipy import ndimage

import landmark_detector as ld
from landmark_detector.core.scan import Scan
from landmark_detector.training.calibration import errors_in_margins


def foreign_scans(like, paths):
    yield from map(ld.read_scan, paths)
    rng, values = np.random.default_rng(0), np.sort(like.voxels.ravel())
    yield Scan(0 * like.voxels, like.grid.index_to_lps)
    for smoothing in (0, 1, 2, 4, 8):
        noise = ndimage.gaussian_filter(
            rng.random(like.voxels.shape),
            smoothing * like.grid.spacing_mm.min() / like.grid.spacing_mm[::-1],
        )
        yield Scan(
            np.interp(noise, (noise.min(), noise.max()), values[[0, -1]]), like.grid.index_to_lps
        )
        # The same noise with the scan's own histogram.
        yield Scan(
            values[noise.ravel().argsort().argsort()].reshape(noise.shape), like.grid.index_to_lps
        )


def main(name, folder, *others):
    model = ld.load_model(name)
    dataset = ld.load_dataset(folder).relabelled(model.labels)
    evaluation = ld.evaluate(model, dataset)
    summary = evaluation.summary()
    print(f"Mean error {summary['mean_mm']:.3g} mm; statuses {summary['statuses']}")
    print(f"Within radius90: {summary['share_within_radius90']:.1%}")
    print(f"Found, but beyond 3 radii: {summary['share_of_found_beyond_3_radii']:.1%}")
    lacking, absent = summary["points_lacking"], summary["points_lacking_reported_absent"]
    print(f"Lacking, and reported absent: {absent} of {lacking}")
    for measured, ratios in errors_in_margins(model.measurements, evaluation).items():
        print(f"{measured}: {np.sum(np.less_equal(ratios, 1))} of {len(ratios)} within the margin")

    before, after, seconds = [], [], []
    for case, errors in zip(dataset.cases, evaluation.errors_mm, strict=True):
        result, truth = model.detect(case.scan_path), case.points_in_order(model.labels)
        worst = np.nanargmax(errors)
        start = time.perf_counter()
        pinned = model.correct(result, {model.labels[worst]: truth[worst]})
        seconds.append(time.perf_counter() - start)
        rest = ~np.isnan(errors) & (np.arange(len(errors)) != worst)
        again = np.linalg.norm(pinned.points_lps_mm - truth, axis=1)
        before.append(errors[rest].mean())
        after.append(np.nan_to_num(again[rest], nan=evaluation.missed_mm).mean())
    ranked = np.argsort(-evaluation.case_means_mm)
    for which, chosen in (("all", ranked), ("worst tenth", ranked[: -(-len(ranked) // 10)])):
        old, new = (np.mean(np.array(means)[chosen]) for means in (before, after))
        print(
            f"Other points after one pin, {which}: {old:.3g} to {new:.3g} mm ({new / old - 1:+.1%})"
        )
    print(
        f"Solving again: median {np.median(seconds) * 1e3:.1f} ms, max {max(seconds) * 1e3:.0f} ms"
    )

    results = [model.detect(scan) for scan in foreign_scans(dataset.cases[0].read_scan(), others)]
    found = sum(point.status == "found" for result in results for point in result.landmarks)
    margin = model.uncertainty.least_score - max(
        result.unpinned.verdict.score for result in results
    )
    print(f"Found in {len(results)} foreign or noise scans: {found} (score margin {margin:.1f})")


if __name__ == "__main__":
    main(*sys.argv[1:])
