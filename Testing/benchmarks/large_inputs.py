"""Time and memory of `detect` on 100 and 1,000 scans, and on a 512 x 512 x 1500 CT.

python Testing/benchmarks/large_inputs.py DATA
"""

import sys
import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from timing import command

import landmark_detector as ld
from landmark_detector.core.geometry import Grid, affine
from landmark_detector.core.scan import to_image
from landmark_detector.io.markups import read_markups


def write_long_ct(case, path):
    """A neck scan at 0.8 mm, in air that makes up the length of a body."""
    scan, size = case.read_scan(), np.array([512, 512, 1500])
    corner = np.mean(list(case.points_lps_mm.values()), axis=0) - 0.8 * size * (0.5, 0.5, 0.8)
    voxels, rng = np.empty(size[::-1], np.int16), np.random.default_rng(0)
    for k, out in enumerate(voxels):
        plane = Grid((512, 512, 1), affine(0.8 * np.eye(3), corner + np.array([0, 0, 0.8 * k])))
        out[:] = np.fmax(scan.sample(plane)[0], -1000) + rng.integers(-20, 21, out.shape)
    sitk.WriteImage(to_image(voxels, Grid(size, affine(0.8 * np.eye(3), corner))), path)


def main(data):
    scans = sorted(Path(data, "cardiac_mr", "test", "images").resolve().iterdir())
    with tempfile.TemporaryDirectory() as name:
        for count in (100, 1000):
            (folder := Path(name, str(count))).mkdir()
            for number, scan in zip(range(count), cycle(scans), strict=False):
                (folder / f"{number}.nii.gz").symlink_to(scan)
            figures = command(
                "detect", folder, "--model", "cardiac-sax", "--output", folder / "out"
            )
            print("{} scans: {:.1f} s, {:.0f} MB".format(count, *figures), flush=True)
        case = ld.load_dataset(Path(data, "neck_ct", "test")).cases[0]
        write_long_ct(case, path := Path(name, "long.nii"))
        figures = command("detect", path, "--model", "neck-ct", "--output", name)
        found = read_markups(Path(name, "long.mrk.json"))
        errors = [np.linalg.norm(found[label] - at) for label, at in case.points_lps_mm.items()]
        print(
            "Long CT: {:.1f} s, {:.0f} MB, mean error {:.1f} mm".format(*figures, np.mean(errors))
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
