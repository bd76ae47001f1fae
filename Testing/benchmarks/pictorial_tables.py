"""The pictorial-structures paper's Tables 2 and 3, for a training and a test set.

python Testing/benchmarks/pictorial_tables.py TRAIN TEST [BOOTSTRAPS]

Each bootstrap of the training scans chooses scales; the whole structure is then matched to every
test scan. Errors are in millimetres.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial

import numpy as np
from threadpoolctl import threadpool_limits

from landmark_detector import PRESETS, Progress, load_dataset
from landmark_detector.core.geometry import transform
from landmark_detector.core.progress import thread_count
from landmark_detector.detection.candidate import Context
from landmark_detector.training.preparation import prepare
from landmark_detector.training.stages.pictorial import collect_volumes, score_scales
from landmark_detector.training.train import start_cascade
from pictorial_structures import Structure
from pictorial_structures.measures import MEASURES, TRIPLETS, parse_criterion
from pictorial_structures.scale_search import candidate_scales

BASELINE_MM, MISSED_MM = 32, 50.0
TABLE_2 = [(name, "anisotropic") for name in (*MEASURES, *TRIPLETS)]
TABLE_3 = [("Emax", "shared")]
TABLE_3 += [(name, kind) for name in ("F", "Emax", "C1") for kind in ("isotropic", "anisotropic")]


def measure_errors(train_folder, test_folder, bootstraps):
    """For the baseline and each row, errors as (bootstraps, scans, landmarks)."""
    settings, threads = replace(PRESETS["paper"], method="pictorial"), thread_count(None)
    prepared = prepare(load_dataset(train_folder), settings, threads, Progress())
    cascade = start_cascade(prepared, settings, threads, Progress())
    [pictorial] = settings.pictorial_stages
    volumes, sides = collect_volumes(cascade, pictorial), pictorial.sides
    trainer, scales = volumes.trainer(max(sides), 0), candidate_scales(sides, "anisotropic")
    scores = score_scales(cascade, trainer, scales, bootstraps)

    baseline = scales.index((round(BASELINE_MM / volumes.layout.spacing_mm),) * 3)
    rows = {"baseline": np.full((1, len(prepared.labels)), baseline)}
    rows |= {
        row: scores.choose_per_bootstrap(parse_criterion(row[0]), row[1])
        for row in TABLE_2 + TABLE_3
    }
    choices, choice_of = np.unique(np.vstack(list(rows.values())), axis=0, return_inverse=True)
    parts = {}
    for part, used in enumerate(map(np.unique, choices.T)):
        for scale, learnt in zip(used, trainer.learn(part, [scales[n] for n in used]), strict=True):
            parts[part, scale] = learnt, trainer.least_log_odds(part, learnt)

    def errors_in(case):
        levels, to_lps = volumes.layout.levels(
            Context(case.read_scan(), prepared.data.anatomy), None
        )
        cost_of = cache(lambda key: -parts[key][0].log_odds(levels))
        truth, errors = case.points_in_order(prepared.labels), []
        for choice in choices:
            keys = list(enumerate(choice))
            appearances, least = zip(*map(parts.get, keys), strict=True)
            structure = Structure(appearances, trainer.graph, np.array(least))
            points = structure.match_costs(levels, partial(np.array, [*map(cost_of, keys)])).points
            errors.append(np.linalg.norm(transform(to_lps, points) - truth, axis=1))
        return np.where(np.isnan(truth[:, 0]), np.nan, np.nan_to_num(errors, nan=MISSED_MM))

    with ThreadPoolExecutor(threads) as pool:
        errors = np.stack(list(pool.map(errors_in, load_dataset(test_folder).cases)), axis=1)
    ends = np.cumsum([len(chosen) for chosen in rows.values()])[:-1]
    return dict(zip(rows, np.split(errors[choice_of.ravel()], ends), strict=True))


def main(train_folder, test_folder, bootstraps=50):
    with threadpool_limits(1):
        errors = measure_errors(train_folder, test_folder, int(bootstraps))
    means = {row: np.nanmean(values, axis=1) for row, values in errors.items()}
    maxima = {row: np.nanmax(values, axis=1) for row, values in errors.items()}

    print("| Measure | Mean | Worst bootstrap | CoV | Mean of maxima |\n|---|---|---|---|---|")
    for row in ["baseline", *TABLE_2]:
        overall = np.nanmean(errors[row], axis=(1, 2))
        name = f"Shared {BASELINE_MM} mm" if row == "baseline" else row[0]
        spread = f"{overall.max():.2f} | {overall.std() / overall.mean():.2f}"
        print(f"| {name} | {overall.mean():.2f} | {spread} | {maxima[row].mean():.1f} |")

    print("\n| Scales | Measure | Mean | Gain per part | Mean of maxima | Gain per part |")
    print("|---|---|---|---|---|---|")
    for row in TABLE_3:
        mean_gain, max_gain = (np.mean(1 - t[row] / t["baseline"]) for t in (means, maxima))
        mean = f"{np.nanmean(errors[row]):.2f} | {mean_gain:.0%}"
        print(f"| {row[1]} | {row[0]} | {mean} | {maxima[row].mean():.1f} | {max_gain:.0%} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
