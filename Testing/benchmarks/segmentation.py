"""Dice and mean surface distance of the cardiac segmentation, and the forest paper's Figure 6.

python Testing/benchmarks/segmentation.py CARDIAC_DATA [PLAIN_HOUGH_MODEL]
"""

import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import by_intensity
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

import landmark_detector as ld
from landmark_detector.core.landmark import as_landmarks
from landmark_detector.core.scan import Scan
from landmark_detector.segmentation.segment import choose_starts, fuse_atlases

VALUES = {"LV": 3, "RV": 1, "myocardium": 2}


@cache
def atlases_in(folder):
    threadpool_limits(1)
    return ld.Atlases(ld.load_dataset(folder), ld.load_model("cardiac-sax"), threads=1)


def scores(found, truth):
    """Dice, then the symmetric mean distance between the outlines in mm, of each structure."""
    labels, figures = Scan.from_array(found.labels, found.grid.index_to_lps).voxels, []
    in_slice = np.moveaxis(ndimage.generate_binary_structure(2, 1)[None], 0, 2 - truth.slice_axis)
    for value in VALUES.values():
        masks = labels == value, truth.voxels == value
        outlines = [
            np.argwhere(mask & ~ndimage.binary_erosion(mask, in_slice))
            * truth.grid.spacing_mm[::-1]
            for mask in masks
        ]
        gaps = [KDTree(a).query(b)[0] for a, b in (outlines, outlines[::-1])]
        dice = 2 * np.sum(masks[0] & masks[1]) / np.sum(masks)
        figures.append((dice, np.concatenate(gaps).mean() if masks[0].any() else np.nan))
    return np.transpose(figures)


def segment_case(train, plain_hough, case):
    atlases, scan = atlases_in(train), case.read_scan()
    ours = choose_starts(scan, atlases.model.detect(scan, threads=1).landmarks, atlases)
    runs = {f"Ours, {case.name[-2:]}": (ours, "patch")}
    if plain_hough and case.name.endswith("ED"):
        reference = as_landmarks(
            {label: case.points_lps_mm.get(label) for label in atlases.model.labels}
        )
        hough = ld.load_model(plain_hough).detect(scan, threads=1).landmarks
        by_image = {atlas: by_intensity.align(scan, atlas.case.read_scan()) for atlas in ours}
        runs |= {
            "Ours, majority vote": (ours, "majority"),
            "Reference landmarks": (choose_starts(scan, reference, atlases), "patch"),
            "Plain Hough forest": (choose_starts(scan, hough, atlases), "patch"),
            "Intensity alone": (by_image, "patch"),
        }
    truth = case.read_label_map()
    return {
        name: scores(fuse_atlases(scan, atlases, *run, threads=1), truth)
        for name, run in runs.items()
    }


def main(data, plain_hough=None):
    cases, table = ld.load_dataset(Path(data, "test")).cases, defaultdict(list)
    with ProcessPoolExecutor(2) as pool:
        for runs in pool.map(partial(segment_case, Path(data, "train"), plain_hough), cases):
            for name, figures in runs.items():
                table[name].append(figures)
    print("| Start |", " | ".join(VALUES), "|")
    for name, figures in table.items():
        cells = (f"{dice:.3f}, {mm:.2f} mm" for dice, mm in np.nanmean(figures, axis=0).T)
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
