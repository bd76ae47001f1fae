"""What one pin gains for the other points, and how long solving again takes.

python Testing/benchmarks/corrections.py MODEL TEST_SET
"""

import sys
import time

import numpy as np

import landmark_detector as ld


def main(name, folder):
    model = ld.load_model(name)
    dataset = ld.load_dataset(folder).relabelled(model.labels)
    evaluation = ld.evaluate(model, dataset)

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


if __name__ == "__main__":
    main(*sys.argv[1:])
