"""Make a demo scan: the average of a data set's aligned scans, turned and scaled.

python tools/make_demo_scan.py DATASET MODEL_NAME
"""

import sys

import numpy as np
import SimpleITK as sitk
from scipy.interpolate import RBFInterpolator
from scipy.ndimage import map_coordinates

from landmark_detector import Landmark, load_dataset, load_model, read_scan
from landmark_detector.core.geometry import Grid, affine, transform, turn_about_z, untransform
from landmark_detector.core.resources import resource
from landmark_detector.core.scan import to_image
from landmark_detector.io.markups import write_markups

SIZE = 1.08
# Voxels, their spacing in millimetres, and the turn in degrees.
DEMOS = {
    "cardiac-sax": ((144, 144, 9), (1.75, 1.75, 9.0), 25),
    "neck-ct": ((80, 72, 100), (4.0, 4.0, 3.0), 6),
}


def main(dataset: str, name: str) -> None:
    model = load_model(name)
    anatomy, (size, spacing, degrees) = model.anatomy, DEMOS[name]
    grid = Grid(size, affine(np.diag(spacing), -(np.array(size) - 1) * spacing / 2))
    scales = np.where(np.arange(3) < anatomy.pose_model.free_axes, SIZE, 1)
    pose = affine(turn_about_z(np.radians(degrees)) * scales, np.array([9.0, -6.0, 0.0]))
    points = anatomy.place(pose)
    voxels = transform(grid.index_to_lps, np.indices(size[::-1]).reshape(3, -1)[::-1].T)
    near = np.linalg.norm(voxels - pose[:3, 3], axis=1) < 1.5 * anatomy.scale_mm

    aligned = []
    for case in load_dataset(dataset).cases:
        truth = case.points_in_order(model.labels)
        # Averaging both phases of the heartbeat would blur the walls away.
        if np.isnan(truth).any() or case.name.endswith("_ES"):
            continue
        scan = read_scan(case.scan_path)
        to_case = anatomy.true_pose(truth, scan) @ np.linalg.inv(pose)
        rest = RBFInterpolator(
            points, truth - transform(to_case, points), kernel="linear", degree=0
        )
        indices = untransform(scan.grid.index_to_lps, transform(to_case, voxels) + rest(voxels))
        values = map_coordinates(scan.voxels, indices.T[::-1], order=1, mode="nearest")
        aligned.append(
            values
            if anatomy.intensity.is_absolute
            else 250 * values / np.percentile(values[near], 95)
        )

    average = np.array(np.round(np.mean(aligned, axis=0))).astype(np.int16).reshape(size[::-1])
    sitk.WriteImage(to_image(average, grid), resource("Demo", f"{name}.nii.gz"))
    placed = [
        Landmark(n, "accepted", tuple(p))
        for n, p in zip(model.labels, points.tolist(), strict=True)
    ]
    write_markups(resource("Demo", f"{name}.mrk.json"), tuple(placed))
    print(f"Averaged {len(aligned)} scans.")


if __name__ == "__main__":
    main(*sys.argv[1:])
