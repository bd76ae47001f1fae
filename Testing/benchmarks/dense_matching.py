"""Time a model's dense matching against the same model in plain SciPy, in one run.

python Testing/benchmarks/dense_matching.py SCAN_FOLDER [MODEL]
"""

import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
import pictorial_references
from landmark_detector import load_model, read_scan
from landmark_detector.detection.candidate import Context

THREADS = 2


def main(folder, name="neck-ct"):
    model = load_model(name)
    stage = model.stages[0]
    ours = theirs = agreed = total = 0
    for path in sorted(Path(folder).iterdir())[:8]:
        volume, _ = stage.layout.levels(Context(read_scan(path), model.anatomy), None)
        start = time.perf_counter()
        points = stage.structure.match(volume, threads=THREADS).points
        middle = time.perf_counter()
        voxels = pictorial_references.match(stage.structure, volume, THREADS)
        ours, theirs = ours + middle - start, theirs + time.perf_counter() - middle
        for point, voxel in zip(points, voxels, strict=True):
            total += 1
            agreed += (
                np.isnan(point[0]) if voxel is None else np.abs(point + 0.5 - voxel).max() <= 0.5
            )
    scans = total / len(points)
    print(f"Per scan: ours {ours / scans * 1e3:.0f} ms, SciPy {theirs / scans * 1e3:.0f} ms.")
    print(f"{theirs / ours:.1f} times as fast; {agreed} of {total} parts at the same voxel.")


if __name__ == "__main__":
    main(*sys.argv[1:])
