"""What models of very few cases find in scans with and without their anatomy.

python Testing/benchmarks/few_cases.py DATA SET EFFORT COUNT...

The foreign scans are noise, what lies beside the anatomy, and the other sets' test scans, also with
their values made positive so that being CT does not give them away.
"""

import sys
from dataclasses import replace
from pathlib import Path

import damage
import numpy as np
from threadpoolctl import threadpool_limits

import landmark_detector as ld
from landmark_detector.core.scan import Scan

SETS, EACH = ("cardiac_mr", "neck_ct", "mouse_skull"), 6


def main(data, name, effort, *counts):
    training, test = (ld.load_dataset(Path(data, name, part)) for part in ("train", "test"))
    own, rng = test.cases[:: -(-len(test.cases) // 10)], np.random.default_rng(0)
    foreign = [
        made[0]
        for case in own
        for alter in (damage.noise, damage.beside)
        if (made := alter(case.read_scan(), case.points_in_order(test.labels), rng))
    ]
    for other in sorted(set(SETS) - {name}):
        for case in ld.load_dataset(Path(data, other, "test")).cases[:EACH]:
            scan = case.read_scan()
            foreign.append(Scan(scan.voxels - scan.voxels.min(), scan.grid.index_to_lps))
    one_each = list({case.subject: case for case in training.cases[::-1]}.values())
    print("| Cases | Effort | Found in foreign scans | Found in test scans | Beyond 3 radii |")
    for count in map(int, counts):
        cases = one_each[:: len(one_each) // count][:count]
        model = ld.train(replace(training, cases=tuple(cases)), ld.Settings().scaled(float(effort)))
        found = sum(p.status == "found" for scan in foreign for p in model.detect(scan).landmarks)
        summary = ld.evaluate(model, replace(test, cases=own)).summary()
        print(
            f"| {count} | {effort} | {found} in {len(foreign)} scans "
            f"| {summary['statuses'].get('found', 0) / summary['points']:.0%} "
            f"| {summary['share_of_found_beyond_3_radii'] or 0:.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
