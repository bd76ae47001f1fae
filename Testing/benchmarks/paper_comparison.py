"""The forest paper's comparison, in three folds by subject. EFFORT is `train --effort`.

python Testing/benchmarks/paper_comparison.py CARDIAC_TRAIN [EFFORT]
"""

import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path
from unittest import mock

import by_intensity
import numpy as np
import SimpleITK as sitk
from scipy import ndimage, stats
from threadpoolctl import threadpool_limits

import landmark_detector as ld
from landmark_detector.core.geometry import Grid, degrees_between, transform, unit_axes, untransform
from landmark_detector.core.landmark import as_landmarks
from landmark_detector.core.scan import Scan, to_image

FOLDS, PEAKS = 3, 5
PAPER, PLAIN = ld.PRESETS["paper"], ld.PRESETS["plain-hough"]
[FORESTS], [FOREST] = PAPER.forest_stages, PLAIN.forest_stages
REGRESSING = replace(FOREST, growth=replace(FOREST.growth, objective_weights=(0, 1, 0)))
SETTINGS = {
    "Plain Hough": PLAIN,
    "Aligned Hough": PLAIN,
    "Stratified": PAPER,
    "Default": ld.PRESETS["default"],
    "Regression only": PLAIN.with_stage(REGRESSING),
    "Background votes": PAPER.with_stage(replace(FORESTS, surface_patches=False)),
}


def aligned(cases, folder):
    """Each case on the first one's grid, lengthened, with the map back and whether it fits."""
    reference, carried = cases[0].read_scan(), {}
    padded = sitk.ConstantPad(to_image(reference.voxels, reference.grid), (0, 0, 3), (0, 0, 3))
    grid = Scan.from_image(padded).grid
    for case in cases:
        scan = case.read_scan()
        back = by_intensity.align(reference, scan)
        paths = folder / f"{case.name}.nrrd", folder / f"{case.name}_labels.nrrd"
        for volume, path in zip((scan, case.read_label_map()), paths, strict=True):
            values = volume.sample(
                Grid(grid.size, back @ grid.index_to_lps), nearest=volume is not scan
            )
            sitk.WriteImage(to_image(np.nan_to_num(values), grid), path)
        points = {label: untransform(back, at) for label, at in case.points_lps_mm.items()}
        own = replace(
            case, scan_path=paths[0], label_map_path=paths[1], landmarks=tuple(as_landmarks(points))
        )
        carried[case] = own, back, grid.holds(np.array(list(points.values()))).all()
    return carried


def regularised(result, shapes):
    """Of each Hough map's peaks, the set that best fits the usual distances between points."""
    evidence, count = result.evidence, shapes.shape[1]
    places, costs = [], []
    for landmark in range(count):
        votes = evidence.volume("hough", landmark) + 1e-9
        peaks = np.argwhere(votes == ndimage.maximum_filter(votes, 3))
        peaks = peaks[np.argsort(-votes[*peaks.T])[:PEAKS]]
        places.append(transform(evidence.grid.index_to_lps, peaks[:, ::-1]))
        places[-1][0] = result.unpinned.candidate.points_lps_mm[landmark]
        costs.append(-np.log(votes[*peaks.T]))
    choices = np.array(list(product(range(PEAKS), repeat=count))).T
    total = sum(costs[n][choices[n]] for n in range(count))
    for a, b in combinations(range(count), 2):
        usual = np.linalg.norm(shapes[:, a] - shapes[:, b], axis=1)
        gaps = np.linalg.norm(places[a][choices[a]] - places[b][choices[b]], axis=1)
        total = total + ((gaps - usual.mean()) / usual.std()) ** 2 / 2 / (count - 1)
    return np.array([places[n][choice] for n, choice in enumerate(choices[:, total.argmin()])])


def run_fold(dataset, training, test, carried, effort, scores):
    labels = dataset.labels
    shapes = np.array([case.points_in_order(labels) for case in training])
    for name, settings in SETTINGS.items():
        is_aligned = name == "Aligned Hough"
        cases = [carried[c][0] for c in training if carried[c][2]] if is_aligned else training
        with ExitStack() as stack:
            if name == "Background votes":
                everywhere = lambda _, view, *__: np.ones(view.planes.shape[1:], bool)  # noqa: E731
                stack.enter_context(
                    mock.patch("landmark_detector.training.stages.hough._true_surface", everywhere)
                )
            model = ld.train(replace(dataset, cases=tuple(cases)), settings.scaled(effort))
        for case in test:
            own, back, _ = carried[case] if is_aligned else (case, np.eye(4), True)
            result, truth = model.detect(own.scan_path), case.points_in_order(labels)
            found = result.unpinned.candidate.points_lps_mm
            answers = {name: transform(back, found)}
            if name == "Stratified":
                answers["Graph regularisation"] = regularised(result, shapes)
            pose = model.anatomy.true_pose(own.points_in_order(labels), result.scan)
            turn = degrees_between(unit_axes(pose), result.rotation)
            for method, points in answers.items():
                scores[method].append(
                    (points - truth, turn, result.size - model.anatomy.size_of(pose))
                )


def report(scores, labels, subjects):
    insertions = [n for n, label in enumerate(labels) if "insertion" in label]
    errors = {name: np.linalg.norm([s[0] for s in own], axis=2) for name, own in scores.items()}
    by_subject = {name: np.bincount(subjects, own.mean(axis=1)) for name, own in errors.items()}
    print("| Method | Mean | Median | Centre | x | y | z | Insertions | Rotation | Size | p |")
    for name, own in scores.items():
        offsets, turns, sizes = map(np.array, zip(*own, strict=True))
        millimetres = [
            errors[name].mean(),
            np.median(errors[name]),
            np.linalg.norm(offsets.mean(axis=1), axis=1).mean(),
            *np.abs(offsets).mean(axis=(0, 1)),
            np.linalg.norm(offsets[:, insertions, :2], axis=2).mean(),
        ]
        gaps = by_subject[name] - by_subject["Stratified"]
        p = f"{stats.wilcoxon(gaps).pvalue:.0e}" if gaps.any() else ""
        pose = f"{np.sqrt(np.mean(turns**2)):.0f}° | {np.sqrt(np.mean(sizes**2)):.2f}"
        print(f"| {name} |", *(f"{mm:.1f} |" for mm in millimetres), pose, f"| {p} |")
    print("| Method |", " | ".join(labels), "|")
    for name, own in errors.items():
        print(f"| {name} |", *(f"{mm:.1f} |" for mm in own.mean(axis=0)))


def main(folder, effort="0.5"):
    threadpool_limits(1)
    dataset, scores, order = ld.load_dataset(folder), defaultdict(list), []
    cases = [case for case in dataset.cases if len(case.points_lps_mm) == len(dataset.labels)]
    subjects = np.unique([case.subject for case in cases], return_inverse=True)[1]
    with tempfile.TemporaryDirectory() as name:
        carried = aligned(cases, Path(name))
        for fold in range(FOLDS):
            held = subjects % FOLDS == fold
            training, test = ([cases[n] for n in np.flatnonzero(side)] for side in (~held, held))
            run_fold(dataset, training, test, carried, float(effort), scores)
            order += subjects[held].tolist()
    report(scores, dataset.labels, order)


if __name__ == "__main__":
    main(*sys.argv[1:])
