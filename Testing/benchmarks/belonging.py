"""How often label maps that do not belong, and frames that do not beat, are noticed.

python Testing/benchmarks/belonging.py CARDIAC_SET

The set has each subject's _ED and _ES, with label maps.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

import landmark_detector as ld
from landmark_detector.core.belonging import CLEAR_FIT, checked_fit
from landmark_detector.core.errors import MismatchError
from landmark_detector.core.geometry import Grid, affine
from landmark_detector.core.scan import Frames, Scan

sys.path.append(str(Path(__file__).parents[1]))
from still_frames import KINDS, still_frames


def is_refused(scan, label_map, rivals=()):
    try:
        fit = checked_fit(scan, label_map, rivals)
    except MismatchError:
        return True
    return fit is not None and fit < CLEAR_FIT


def label_maps(own, other_phase, other_patient, rng):
    to_lps, turn = own.grid.index_to_lps, rng.uniform(0, 2 * np.pi)
    yield "valid: its own", own
    low, high = (end(np.argwhere(own.voxels), axis=0) for end in (np.min, np.max))
    cropped = own.voxels[tuple(map(slice, low, high + 1))]
    yield "valid: cropped", Scan(cropped, to_lps @ affine(np.eye(3), low[::-1]))
    steps = np.array([1.3, 1.3, 0.5])
    size = tuple((own.grid.size / steps).astype(int).tolist())
    grid = Grid(size, to_lps @ affine(np.diag(steps), (steps - 1) / 2))
    yield "valid: resampled", Scan(np.nan_to_num(own.sample(grid, nearest=True)), grid.index_to_lps)
    for mm in (2, 3, 5, 10, 20):
        shift = affine(np.eye(3), mm * np.array([np.cos(turn), np.sin(turn), 0]))
        yield f"shifted by {mm} mm", Scan(own.voxels, shift @ to_lps)
    yield "shifted by a slice", Scan(own.voxels, to_lps @ affine(np.eye(3), np.array([0, 0, 1])))
    yield "lost header", Scan(own.voxels, np.eye(4))
    yield "other patient", other_patient
    yield "other phase, alone", other_phase


def main(folder):
    cases, model = ld.load_dataset(folder).cases, ld.load_model("cardiac-sax")
    rng, refused = np.random.default_rng(0), defaultdict(list)
    for number, case in enumerate(cases):
        twin, stranger = cases[number ^ 1], cases[(number + 2) % len(cases)]
        scan, rivals = case.read_scan(), [(twin.name, twin.read_scan())]
        maps = [own.read_label_map() for own in (case, twin, stranger)]
        for kind, label_map in label_maps(*maps, rng):
            refused[kind].append(is_refused(scan, label_map))
        refused["valid: beside the other phase's scan"].append(is_refused(scan, maps[0], rivals))
        refused["other phase, beside its scan"].append(is_refused(scan, maps[1], rivals))
        if number % 2:
            continue
        phases = ld.detect_cine(model, Frames((scan, rivals[0][1])), threads=1).phases
        refused["valid: ED and ES as two frames"].append(phases.get("end-systole") != 1)
        kind = KINDS[number // 2 % len(KINDS)]
        frames = still_frames(kind, scan.voxels, np.isin(maps[0].voxels, (1, 3)), 4, rng)
        still = Frames(tuple(Scan(frame, scan.grid.index_to_lps) for frame in frames))
        refused[f"still frames: {kind}"].append(not ld.detect_cine(model, still, threads=1).phases)
    for kind, outcomes in refused.items():
        print(f"{kind}: {sum(outcomes)} of {len(outcomes)} refused")


if __name__ == "__main__":
    main(*sys.argv[1:])
