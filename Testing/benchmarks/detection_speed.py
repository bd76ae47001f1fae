"""Time detection through each interface, and against a 3D U-Net in the same run.

python Testing/benchmarks/detection_speed.py SCAN_FOLDER [--model NAME] [--unet I J K]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import SimpleITK as sitk

from landmark_detector import load_model


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def show(name, times):
    mean, median, most = (
        1e3 * figure(times) for figure in (statistics.mean, statistics.median, max)
    )
    print(f"{name:44} mean {mean:6.1f} ms, median {median:6.1f}, longest {most:6.1f}")
    return mean


def time_command(name, scans, model, threads, *options):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "landmark_detector", "detect", *scans, "--model", model]
        command += ["--output", folder, "--threads", str(threads), *options]
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    print(f"{name:44} {time.perf_counter() - start:6.2f} s, peak {usage.ru_maxrss / 1024:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="cardiac-sax")
    parser.add_argument("--unet", type=int, nargs=3, default=(144, 144, 32))
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    paths, threads = sorted(options.folder.iterdir()), options.threads

    # A child's peak memory starts from its parent's, so these come before anything large.
    time_command("command, one scan", paths[:1], options.model, threads)
    time_command("command, one scan with --maps", paths[:1], options.model, threads, "--maps")
    time_command(f"command, {len(paths)} scans", paths, options.model, threads)

    from unet import forward_pass

    model = load_model(options.model)
    images = [sitk.ReadImage(path) for path in paths]
    network = forward_pass(options.unet, len(model.labels), threads)
    detect = partial(model.detect, threads=threads)
    detect(images[0])
    ours, theirs = [], []
    for _ in range(3):
        theirs += [seconds(network) for _ in range(3)]
        time.sleep(0.2)  # PyTorch's threads spin for a while after a pass.
        ours += [seconds(partial(detect, image)) for image in images]
    ratio = show("U-Net forward pass", theirs) / show("library, scan in memory", ours)
    show("library, one thread", [seconds(partial(detect, image, threads=1)) for image in images])
    show("library, from the file", [seconds(partial(detect, path)) for path in paths])
    large = [seconds(partial(detect, sitk.Expand(image, (3, 3, 2)))) for image in images[:8]]
    show("library, 18 times the voxels", large)
    print(f"Detection is {ratio:.1f} times as fast as the U-Net, on {threads} threads.")


if __name__ == "__main__":
    main()
