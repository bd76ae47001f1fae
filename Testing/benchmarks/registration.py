"""How near one subject's reference landmarks land to another's, by each kind of registration.

python Testing/benchmarks/registration.py MODEL TEST_SET
"""

import sys
from collections import defaultdict

import by_intensity
import numpy as np

import landmark_detector as ld
from landmark_detector.core.geometry import transform
from landmark_detector.registration.points import KINDS
from landmark_detector.registration.sides import Side, register_sides


def main(name, folder):
    model = ld.load_model(name)
    cases = ld.load_dataset(folder).relabelled(model.labels).cases
    sides = [Side(r.landmarks, r.scan) for r in (model.detect(case.scan_path) for case in cases)]
    # Each scan is paired with the next subject's of the same phase.
    step, gaps = len(cases) // len({case.subject for case in cases}), defaultdict(list)
    for number, fixed in enumerate(sides):
        other = (number + step) % len(cases)
        ours, theirs = (cases[n].points_in_order(model.labels) for n in (number, other))
        found = {kind: register_sides(fixed, sides[other], kind) for kind in KINDS}
        carried = {kind: own.map_points(ours) for kind, own in found.items()}
        mapping = ld.refine(found["similarity9"], fixed.scan, sides[other].scan, "affine")
        carried["similarity9, refined to affine"] = [
            mapping.TransformPoint(p) for p in ours.tolist()
        ]
        carried["SimpleITK affine alone"] = transform(
            by_intensity.align(fixed.scan, sides[other].scan), ours
        )
        for kind, points in carried.items():
            gaps[kind].append(np.nanmean(np.linalg.norm(points - theirs, axis=1)))
    for kind, own in gaps.items():
        print(f"| {kind} | {np.mean(own):.1f} mm | {np.max(own):.1f} mm |")


if __name__ == "__main__":
    main(*sys.argv[1:])
