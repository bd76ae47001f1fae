"""Our models against coherent point drift from the same templates, as ALPACA uses it.

pip install cpdalp
python Testing/benchmarks/point_drift.py TRAIN TEST SPECIMENS [MODEL_OF_ONE MODEL_OF_FIVE]

The templates are the first that few_specimens.py draws. Point drift starts from the similarity that
fits the true points, which is better than any search. With five templates it gives the median.
"""

import sys
import time

import numpy as np
from cpdalp import DeformableRegistration
from few_specimens import drawn, turned
from threadpoolctl import threadpool_limits

import landmark_detector as ld
from landmark_detector.core.geometry import transform
from landmark_detector.registration.linear import Pairs

# ALPACA's defaults.
CELLS_PER_DIAGONAL, BOX = 55, 25
SETTINGS = {"alpha": 2, "beta": 2, "max_iterations": 100, "tolerance": 1e-3, "low_rank": True}


def thinned(vertices, cell_mm):
    cells = np.unique(vertices // cell_mm, axis=0, return_inverse=True)[1].ravel()
    return np.column_stack([np.bincount(cells, own) / np.bincount(cells) for own in vertices.T])


def drifted(template, points, surface, truth):
    start = Pairs(points, truth, np.ones(len(truth))).fit("similarity")
    extent = np.ptp(surface.vertices_lps_mm, axis=0)
    cell_mm, scales = np.linalg.norm(extent) / CELLS_PER_DIAGONAL, BOX / extent
    source = thinned(transform(start, template.vertices_lps_mm), cell_mm)
    source = np.vstack([source, transform(start, points)])
    target = thinned(surface.vertices_lps_mm, cell_mm)
    moved, _ = DeformableRegistration(X=target * scales, Y=source * scales, **SETTINGS).register()
    return surface.nearest(moved[-len(points) :] / scales)


def main(train_folder, test_folder, count, *files):
    training, test = ld.load_dataset(train_folder), ld.load_dataset(test_folder)
    sets = [drawn(training, size, 0) for size in (1, 5)]
    models = [*map(ld.load_model, files)] or [*map(ld.train, sets)]
    labels, rows = models[0].labels, []
    for number, case in enumerate(test.relabelled(labels).cases[: int(count)]):
        scan, truth = case.read_scan(), case.points_in_order(labels)
        answers, times = [], []
        with threadpool_limits(1):
            for own in sets[1].relabelled(labels).cases:
                template, start = own.read_scan().surface, time.process_time()
                answers.append(drifted(template, own.points_in_order(labels), scan.surface, truth))
                times.append(time.process_time() - start)
            row = []
            for model, size in zip(models, (1, 5), strict=True):
                posed, posed_truth = turned(scan, truth, number)
                start = time.process_time()
                ours = model.detect(posed, threads=1).points_lps_mm
                seconds, theirs = time.process_time() - start, np.median(answers[:size], axis=0)
                errors = np.linalg.norm([ours - posed_truth, theirs - truth], axis=2)
                row.append([*np.nan_to_num(errors, nan=5).mean(axis=1), seconds, sum(times[:size])])
        rows.append(row)
    for size, (ours, theirs, our_time, their_time) in zip((1, 5), np.mean(rows, 0), strict=True):
        print(
            f"{size} templates: {ours:.3f} against {theirs:.3f} mm; {our_time:.2f} against "
            f"{their_time:.0f} s of one core, {their_time / our_time:.0f} times as fast"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
