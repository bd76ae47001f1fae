"""Time every feature through the library, the command line and the panels.

Each runs on a usual input and on one ten times the size: in voxels, or in frames or cases.

python Testing/benchmarks/every_feature.py DATA
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from threadpoolctl import threadpool_limits
from timing import command, seconds

sys.path.insert(0, str(Path(__file__).parents[1]))
sys.path.insert(0, str(Path(__file__).parents[1] / "Slicer"))
import landmark_detector as ld
from landmark_detector.core.scan import to_image
from panel_speed import Panels
from phantoms import write_points

MODEL, EFFORT = "cardiac-sax", 0.05
FRAMES, CASES = 20, 8


class Inputs:
    def __init__(self, data, folder, scale):
        self.atlases, self.out = data / "cardiac_mr" / "train", folder / "out"
        cases = ld.load_dataset(self.atlases).cases
        self.scan, self.moving, self.cine = (folder / f"{n}.nii.gz" for n in ("a", "b", "cine"))
        others = ld.load_dataset(data / "cardiac_mr" / "test").cases
        for case, path in ((others[-2], self.scan), (others[-4], self.moving)):
            image = sitk.ReadImage(case.scan_path)
            sitk.WriteImage(sitk.Expand(image, (2, 5, 1)) if scale > 1 else image, path)
        self.pin = {"apex": others[-2].points_lps_mm["apex"]}
        write_points(folder / "pins.mrk.json", self.pin)
        self.pins, self.dataset = folder / "pins.mrk.json", folder / "cases"
        beat = ld.read_frames(next((data / "as_published" / "cine_dicom").glob("*/"))).scans
        frames = [beat[n // scale] for n in range(FRAMES * scale)]
        series = sitk.JoinSeries(
            [to_image(own.voxels.astype(np.int16), own.grid) for own in frames]
        )
        sitk.WriteImage(series, self.cine, True, 1)
        for part in ("images", "landmarks"):
            (self.dataset / part).mkdir(parents=True)
            for case in cases[: CASES * scale]:
                [path] = (self.atlases / part).resolve().glob(f"{case.name}.*")
                (self.dataset / part / path.name).symlink_to(path)


def through_the_library(given):
    model = ld.load_model(MODEL)
    scan, dataset = ld.read_scan(given.scan), ld.load_dataset(given.dataset)
    result = model.detect(scan)
    return {
        "Reading": partial(ld.read_scan, given.scan),
        "Detection": partial(model.detect, given.scan),
        "Maps": lambda: [result.map("hough", label) for label in model.labels],
        "Pins": partial(model.correct, result, given.pin),
        "Training": partial(ld.train, dataset, ld.Settings().scaled(EFFORT)),
        "Evaluation": partial(ld.evaluate, model, dataset),
        "Cine": partial(ld.detect_cine, model, given.cine),
        "Cohort": partial(ld.detect_cohort, MODEL, [given.dataset], given.out / "library"),
        "Registration": lambda: ld.register_points(
            *(model.detect(path).landmarks for path in (given.scan, given.moving)), "similarity9"
        ),
        "Segmentation": lambda: ld.segment(
            given.scan, ld.Atlases(ld.load_dataset(given.atlases), model)
        ),
    }


def through_commands(given):
    lines = {
        "Detection": ("detect", given.scan),
        "Maps": ("detect", given.scan, "--maps"),
        "Pins": ("detect", given.scan, "--pins", given.pins),
        "Evaluation": ("evaluate", given.dataset),
        "Cine": ("detect", given.cine),
        "Cohort": ("detect", given.dataset),
        "Registration": ("register", given.scan, given.moving, "--transform", "similarity9"),
        "Segmentation": ("segment", given.scan, "--atlases", given.atlases),
    }
    return {
        "Training": ("train", given.dataset, "--effort", EFFORT, "--output", given.out / "model"),
        **{
            name: (*own, "--model", MODEL, "--output", given.out / f"{name}.h5")
            for name, own in lines.items()
        },
    }


def main(data):
    table, panels = {}, Panels()
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            given = Inputs(Path(data), Path(folder), scale)
            with threadpool_limits(1):
                for name, work in through_the_library(given).items():
                    table[name, "library", scale] = f"{seconds(work):.2g} s"
            for name, arguments in through_commands(given).items():
                table[name, "command", scale] = "{:.2g} s, {:.0f} MB".format(*command(*arguments))
            for name, work in panels.steps(given):
                table[name, "panel", scale] = f"{seconds(work):.2g} s"
    columns = [(way, scale) for way in ("library", "command", "panel") for scale in (1, 10)]
    print("| |", *(f"{way} × {scale} |" for way, scale in columns))
    for name in dict.fromkeys(name for name, _, _ in table):
        print(f"| {name} |", *(f"{table.get((name, *column), '')} |" for column in columns))


if __name__ == "__main__":
    main(*sys.argv[1:])
