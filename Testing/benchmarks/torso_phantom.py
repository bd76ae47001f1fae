"""Detect 22 parts in a 250 x 250 x 450 phantom, matched at the paper's full 2 mm.

python Testing/benchmarks/torso_phantom.py
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from timing import command

import landmark_detector as ld
from landmark_detector.io.markups import read_markups
from landmark_detector.training.stages.pictorial import PictorialSettings

SIZE, SPACING_MM, PARTS, TRAINING_CASES = np.array([250, 250, 450]), 2.0, 22, 6


def write_case(folder, seed):
    """A body with noise, in noisy air. Its organs are ellipsoids; every second one is a twin."""
    plan, rng = np.random.default_rng(0), np.random.default_rng(seed)
    k, j, i = np.ogrid[: SIZE[2], : SIZE[1], : SIZE[0]]
    body = ((i - 125) / 115) ** 2 + ((j - 125) / 95) ** 2 < 1
    voxels = np.where(body & (k >= 0), np.int16(30), np.int16(-1000))
    shift, points = rng.uniform(-6, 6, 3), []
    for part in range(PARTS):
        if part % 2 == 0:
            radii, value = plan.uniform(4, 10, 3), plan.choice([-800, -300, 400, 900])
        place = (
            125 + (-1) ** part * plan.uniform(25, 60),
            plan.uniform(85, 165),
            35 + 38 * (part // 2),
        )
        centre = place + shift + rng.normal(0, 1.5, 3)
        box = tuple(slice(int(c) - 12, int(c) + 13) for c in centre[::-1])
        distance = np.linalg.norm(
            (np.moveaxis(np.mgrid[box][::-1], 0, -1) - centre) / radii, axis=-1
        )
        voxels[box] += (np.clip((1 - distance) * 6 + 0.5, 0, 1) * value).astype(np.int16)
        points.append({"label": f"part {part + 1}", "position": (centre * SPACING_MM).tolist()})
    voxels += rng.integers(-30, 31, voxels.shape, np.int16)
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing([SPACING_MM] * 3)
    folder.mkdir(exist_ok=True)
    sitk.WriteImage(image, folder / f"torso{seed}.nrrd")
    (folder / f"torso{seed}.mrk.json").write_text(
        json.dumps({"markups": [{"controlPoints": points}]})
    )


def prepare(folder):
    for seed in range(1, TRAINING_CASES + 1):
        write_case(folder / "train", seed)
    write_case(folder / "test", 100)
    pictorial = PictorialSettings(freedom="isotropic", sides=(8, 16, 24), spacing_mm=SPACING_MM)
    settings = ld.Settings("pictorial", pictorial_stages=(pictorial,))
    ld.save_model(ld.train(ld.load_dataset(folder / "train"), settings), folder / "torso.ldmodel")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prepare(folder)
        scan, model = folder / "test" / "torso100.nrrd", folder / "torso.ldmodel"
        figures = command("detect", scan, "--model", model, "--output", folder)
        print("Whole command: {:.1f} s, peak {:.0f} MB".format(*figures))
        found, truth = (read_markups(f / "torso100.mrk.json") for f in (folder, folder / "test"))
        errors = [np.linalg.norm(point - truth[label]) for label, point in found.items()]
        print(f"{len(found)} of {PARTS} parts; the largest error is {max(errors):.2f} mm")


if __name__ == "__main__":
    main()
