"""Errors, radii and costs of training against the number of specimens, drawn at random.

python Testing/benchmarks/few_specimens.py TRAIN TEST COUNT[:DRAW]... [--keep FOLDER]

Test meshes are turned at random. Each training is a whole command, so that its memory is its own.
"""

import argparse
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation
from timing import command

import landmark_detector as ld
from landmark_detector.core.geometry import affine, transform
from landmark_detector.core.surface import Surface, SurfaceScan
from landmark_detector.io.markups import write_markups
from landmark_detector.training.evaluation import Evaluation, missed_mm_for, score_result


def drawn(dataset, count, draw):
    """Within a draw, more specimens include fewer."""
    order = np.random.default_rng(draw).permutation(len(dataset.cases))
    return replace(dataset, cases=tuple(dataset.cases[n] for n in order[:count]))


def turned(scan, points, seed):
    if not isinstance(scan, SurfaceScan):
        return scan, points
    rng, surface = np.random.default_rng(seed), scan.surface
    move = affine(Rotation.random(random_state=rng).as_matrix(), rng.uniform(-50, 50, 3))
    moved = Surface(transform(move, surface.vertices_lps_mm), surface.triangles)
    return SurfaceScan(moved), transform(move, points)


def summary_of(model, test):
    scores = []
    for number, case in enumerate(test.relabelled(model.labels).cases):
        scan, points = turned(case.read_scan(), np.array([*case.points_lps_mm.values()]), number)
        moved = zip(case.landmarks, points.tolist(), strict=True)
        case = replace(case, landmarks=tuple(replace(p, position_lps_mm=at) for p, at in moved))
        scores.append(score_result(case, model.detect(scan), model))
    return Evaluation(model.labels, tuple(scores), missed_mm_for(model)).summary()


def main(arguments, scratch):
    training, test = ld.load_dataset(arguments.train), ld.load_dataset(arguments.test)
    for wanted in arguments.counts:
        count, draw = map(int, [*wanted.split(":"), 0][:2])
        (folder := scratch / f"{count}-{draw}").mkdir()
        for description in Path(arguments.train).glob("dataset.json"):
            shutil.copy(description, folder)
        for case in drawn(training, count, draw).cases:
            shutil.copy(case.scan_path, folder)
            write_markups(folder / f"{case.name}.mrk.json", case.landmarks)
        path = folder.with_suffix(".ldmodel")
        seconds, megabytes = command("train", folder, "--output", path)
        if arguments.keep:
            shutil.copy(path, arguments.keep)
        model = ld.load_model(path)
        own, claimed = summary_of(model, test), model.training["validation"] or {}
        print(
            f"{count} specimens, draw {draw}: {own['mean_mm']:.3f} mm "
            f"(the report said {claimed.get('mean_mm', np.nan):.3f}), "
            f"{own['share_within_radius90']:.0%} within their radii, {own['statuses']}; "
            f"{seconds:.0f} s, {megabytes:.0f} MB, a model of {path.stat().st_size / 1e6:.1f} MB",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("counts", nargs="+")
    parser.add_argument("--keep", help="A folder for the models.")
    with tempfile.TemporaryDirectory() as name:
        main(parser.parse_args(), Path(name))
