"""Time detection against a U-Net in the same run, and two threads against one.

python Testing/benchmarks/detection_speed.py SCAN_FOLDER [--model NAME] [--unet I J [K]]
    [--spacing MM]
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from timing import seconds
from unet import forward_pass

from landmark_detector import load_model

ROUNDS, THREADS, MOST_SCANS = 3, 2, 40


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="cardiac-sax")
    parser.add_argument("--unet", type=int, nargs="+", default=(144, 144, 32))
    parser.add_argument("--spacing", type=float, help="For 2D pictures.")
    options = parser.parse_args()
    model, images = (
        load_model(options.model),
        list(map(sitk.ReadImage, sorted(options.folder.iterdir())[:MOST_SCANS])),
    )
    network = forward_pass(options.unet, len(model.labels), THREADS)
    detect = partial(model.detect, spacing_mm=options.spacing)
    detect(images[0])
    theirs, ours, alone = [], [], []
    for _ in range(ROUNDS):
        theirs += [seconds(network) for _ in range(2)]
        time.sleep(0.2)  # PyTorch's threads spin for a while after a pass.
        for times, threads in ((ours, THREADS), (alone, 1)):
            times += [seconds(partial(detect, image, threads=threads)) for image in images]
    for name, times in (("U-Net", theirs), ("Two threads", ours), ("One thread", alone)):
        mean, median, most = (1e3 * figure(times) for figure in (np.mean, np.median, max))
        print(f"{name:12} mean {mean:6.1f} ms, median {median:6.1f}, longest {most:6.1f}")
    print(f"{np.mean(theirs) / np.mean(ours):.1f} times as fast as the U-Net.")
    print(f"Two threads are {np.mean(alone) / np.mean(ours):.2f} times as fast as one.")


if __name__ == "__main__":
    main()
