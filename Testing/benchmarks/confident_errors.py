"""How often a model is sure and wrong on cut, turned and foreign scans; how steady it is.

python Testing/benchmarks/confident_errors.py MODEL TEST_SET [OTHER_SCAN...]

A confident error is a point that is `found` although the scan does not show it, or that lies beyond
three of its radii.
"""

import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import damage
import numpy as np
import SimpleITK as sitk
from threadpoolctl import threadpool_limits

import landmark_detector as ld
from landmark_detector.core.geometry import Grid, affine, turn_by
from landmark_detector.core.progress import thread_count
from landmark_detector.core.scan import Scan, to_image
from landmark_detector.training.calibration import errors_in_margins


def kinds_for(model):
    if model.anatomy.pose_model.has_slices:
        return damage.ANY | damage.STACK
    return damage.ANY | (damage.PATIENT if model.anatomy.pose_model.is_upright else damage.SPECIMEN)


def tally(model, scan, truth, lost):
    """One row for each placed landmark: lost, found, absent, error, radius, told of."""
    result = model.detect(scan, threads=1)
    errors = np.linalg.norm(result.points_lps_mm - truth, axis=1)
    return [
        (
            gone,
            p.status == "found",
            p.status == "absent",
            mm,
            p.radius90_mm or np.nan,
            bool(result.messages),
        )
        for p, mm, gone, at in zip(result.landmarks, errors, lost, truth, strict=True)
        if not np.isnan(at[0])
    ]


def moves(model, scan, rng):
    """By kind of change that should not matter, how far each point moves."""
    grid, found = scan.grid, {}

    def points(source):
        return model.detect(source, threads=1).points_lps_mm

    tilt = turn_by(rng.normal(0, 1 if model.anatomy.pose_model.has_slices else 0.05, 3))
    oblique = to_image(scan.voxels, Grid(grid.size, affine(tilt, 77.7) @ grid.index_to_lps))
    stored = sitk.PermuteAxes(sitk.Flip(oblique, (rng.random(3) < 0.5).tolist()), (1, 2, 0))
    with tempfile.TemporaryDirectory() as folder:
        sitk.WriteImage(stored, Path(folder, "scan.nii"))
        found["Oblique, in another order and format"] = points(Path(folder, "scan.nii")) - points(
            oblique
        )
    whole, axis = points(scan), int(rng.integers(2))
    kept = (1, grid.size[axis]) if rng.random() < 0.5 else (0, grid.size[axis] - 1)
    found["One row of voxels less"] = points(damage.cropped(scan, axis, *kept)) - whole
    shifted = Grid(grid.size, grid.index_to_lps @ affine(np.eye(3), np.array([0.5, 0.5, 0])))
    resampled = Scan(scan.sample_filled(shifted), shifted.index_to_lps)
    found["Resampled half a voxel aside"] = points(resampled) - whole
    return {kind: np.linalg.norm(own, axis=1) for kind, own in found.items()}


def report(model_of, cases, kinds, with_moves=True):
    def try_case(numbered):
        number, case = numbered
        model, scan, rng = model_of(case), case.read_scan(), np.random.default_rng(number)
        truth = case.points_in_order(model.labels)
        altered = {kind: alter(scan, truth, rng) for kind, alter in kinds.items()}
        rows = {kind: tally(model, *own) for kind, own in altered.items() if own}
        return rows, moves(model, scan, rng) if with_moves else {}

    rows, distances = defaultdict(list), defaultdict(list)
    with ThreadPoolExecutor(thread_count(None)) as pool:
        for own_rows, own_moves in pool.map(try_case, enumerate(cases)):
            for joined, own in ((rows, own_rows), (distances, own_moves)):
                for kind, values in own.items():
                    joined[kind].extend(values)
    print(
        "| Scans | Lost points found | Shown: found | absent | mean error "
        "| within radius | found beyond 3 radii | With a message |"
    )
    for kind, own in rows.items():
        lost, found, absent, errors, radii, told = np.array(own).T
        lost, found, absent = lost > 0, found > 0, absent > 0
        cells = [f"{found[lost].sum()} of {lost.sum()}" if lost.any() else "", *[""] * 5]
        if (shown := ~lost).any():
            placed = shown & ~absent
            cells[1:] = (
                f"{found[shown].mean():.1%}",
                f"{absent[shown].mean():.1%}",
                f"{errors[placed].sum() / max(placed.sum(), 1):.3g}",
                f"{np.sum((errors <= radii)[shown]) / max(np.isfinite(radii[shown]).sum(), 1):.1%}",
                f"{np.sum((errors > 3 * radii)[shown & found])} of {np.sum(shown & found)}",
            )
        print(f"| {kind} |", *(f"{cell} |" for cell in cells), f"{told.mean():.0%} |")
    for kind, own in distances.items():
        mm = np.array(own)[~np.isnan(own)]
        print(
            f"{kind}: {np.mean(mm < 1):.1%} move under 1 mm; "
            f"mean {mm.mean():.2g}, most {mm.max():.2g} mm"
        )


def main(name, folder, *others):
    model = ld.load_model(name)
    dataset = ld.load_dataset(folder).relabelled(model.labels)
    report(lambda case: model, dataset.cases, kinds_for(model))
    for measured, ratios in errors_in_margins(
        model.measurements, ld.evaluate(model, dataset)
    ).items():
        print(f"{measured}: {np.sum(np.less_equal(ratios, 1))} of {len(ratios)} within the margin")
    found = sum(p.status == "found" for other in others for p in model.detect(other).landmarks)
    print(f"Found in {len(others)} scans of other anatomy: {found}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
