"""The default's cross-validated error, time and size with each stage left out in turn.

python Testing/benchmarks/stage_ablation.py TRAINING_SET [EFFORT [MOST_COPIES]]

The stages before the one left out are shared and those after it are trained again, from the same
seeds. Each case and augmented copies of it are detected by the stages that never saw its subject.
"""

import io
import sys
import time
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

import landmark_detector as ld
from landmark_detector.core.progress import thread_count
from landmark_detector.detection.stage import run_stages
from landmark_detector.io.records import to_record
from landmark_detector.training.preparation import prepare
from landmark_detector.training.settings import plan_stages
from landmark_detector.training.train import start_cascade, titles_of

POINTS = 1100
MISSED = 0.5  # of the anatomy's scale; no error counts for more


def train_on(cascade, stages):
    for title, stage in stages:
        cascade.begin(title)
        cascade.add(stage.train(cascade))
    return cascade


def figures(trained, untrained):
    """Each subject's mean error, a detection's processor time, and the stages' size."""
    anatomy = trained.anatomy

    def errors(scan):
        found = run_stages(trained.stages_without(scan.example), scan.context)
        gaps = np.linalg.norm(found.points_lps_mm - scan.example.points_lps_mm, axis=1)
        capped = np.minimum(gaps[scan.example.shown], MISSED * anatomy.scale_mm)
        return scan.example.subject, capped.mean()

    copies = -(-POINTS // (len(trained.examples) * len(anatomy.mean_shape_mm)))
    subjects, means = zip(*untrained.visit("detecting", errors, copies), strict=True)
    whole, arrays, packed = tuple(own.whole for own in trained.trained), {}, io.BytesIO()
    start, timed = time.process_time(), trained.examples[:6]
    for example in timed:
        run_stages(whole, trained.context_for(example))
    seconds = (time.process_time() - start) / len(timed)
    to_record(whole, "stages", arrays)
    np.savez_compressed(packed, *arrays.values())
    return np.bincount(subjects, means) / np.bincount(subjects), seconds, packed.tell() / 1e6


def main(folder, effort=0.1, copies=4):
    settings, threads = (
        ld.Settings(effort=float(effort), most_copies=int(copies)),
        thread_count(None),
    )
    prepared = prepare(ld.load_dataset(folder), settings, threads, ld.Progress())
    planned = plan_stages(settings, prepared.data).stages
    stages = list(zip(titles_of(planned), planned, strict=True))
    cascades = [start_cascade(prepared, settings, threads, ld.Progress())]
    for title, stage in stages:
        cascades[-1].begin(title)
        trained = stage.train(cascades[-1])
        cascades.append(cascades[-1].branch())
        cascades[-1].add(trained)
    full, seconds, megabytes = figures(cascades[-1], cascades[0])
    print(f"All stages: {full.mean():.4g} mm, {seconds * 1e3:.0f} ms, {megabytes:.1f} MB")
    print("| Left out | Error ± its standard error | Time | Size |", flush=True)

    # The first stage finds the anatomy, so the others cannot do without it.
    variants = {title: (n, stages[n + 1 :]) for n, (title, _) in enumerate(stages) if n}
    for n, (title, stage) in enumerate(stages):
        if getattr(stage, "second_forest", False):
            alone = (title, replace(stage, second_forest=False))
            variants["Second Hough forest"] = (n, [alone, *stages[n + 1 :]])
    for title, (shared, rest) in variants.items():
        errors, own_seconds, own_megabytes = figures(
            train_on(cascades[shared].branch(), rest), cascades[0]
        )
        change = (errors - full) / full.mean()
        print(
            f"| {title} | {change.mean():+.1%} ± {change.std() / len(change) ** 0.5:.1%} "
            f"| {own_seconds / seconds - 1:+.0%} | {own_megabytes / megabytes - 1:+.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
