"""Label maps of hearts whose volumes and walls are known exactly."""

import numpy as np

from landmark_detector.core.geometry import Grid, affine, transform
from landmark_detector.core.landmark import as_landmarks
from landmark_detector.segmentation.label_maps import Segmentation

NAMES = {1: "Right ventricle", 2: "Myocardium", 3: "Left ventricle"}
LENGTH_MM = 90
# The septum faces -x and the anterior wall -y.
POINTS = {
    "apex": (0, 0, 5),
    "mitral_centre": (0, 0, 85),
    "RV_insertion_anterior": (-15, -26, 45),
    "RV_insertion_inferior": (-15, 26, 45),
    "RV_lateral": (-60, 0, 45),
}


def stack(pixel_mm=(1.4, 1.4), shift_mm=(0, 0)):
    """A grid with slices at -5, 5 ... 95 mm, and x, y and z on it."""
    size = (*(round(130 / mm) for mm in pixel_mm), 11)
    grid = Grid(size, affine(np.diag([*pixel_mm, 10]), np.array([*np.add(shift_mm, -65), -5])))
    return grid, transform(grid.index_to_lps, np.indices(size).T).transpose(3, 0, 1, 2)


def tube(distance_mm, thickness_mm, z):
    """The labels of a wall about a cavity, from the signed distance to the cavity's edge."""
    labels = np.select([distance_mm < 0, distance_mm < thickness_mm], [3, 2], 0)
    return (labels * (z > 0) * (z < LENGTH_MM)).astype(np.uint8)


def placed(labels, grid, change=None):
    """The segmentation and its landmarks, carried by a rigid map or a mirroring."""
    change = np.eye(4) if change is None else change
    points = {label: transform(change, np.array(at, float)) for label, at in POINTS.items()}
    moved = Grid(grid.size, change @ grid.index_to_lps)
    return Segmentation(labels, moved, NAMES, status="found"), as_landmarks(points)


def with_volumes(left, right=None, wall=100, **fields):
    """Of so many millilitres. The right ventricle follows the left unless it is given."""
    counts = [left if right is None else right, wall, left]
    labels = np.zeros(1000, np.uint8)
    labels[: sum(counts)] = np.repeat([1, 2, 3], counts)
    grid = Grid((10, 10, 10), affine(10 * np.eye(3)))
    return Segmentation(labels.reshape(10, 10, 10), grid, NAMES, **{"status": "found", **fields})


def drawn_on(result, **_):
    """In place of the network: tubes about the long axis, which shrink with the points."""
    grid, points = result.scan.stored_grid, result.unpinned.candidate.points_lps_mm
    at = {
        p.label: p.position_lps_mm or own for p, own in zip(result.landmarks, points, strict=True)
    }
    apex, base, right = (np.array(at[n]) for n in ("apex", "mitral_centre", "RV_lateral"))
    places, axis = transform(grid.index_to_lps, np.indices(grid.size).T) - apex, base - apex
    along = places @ axis / (axis @ axis)
    across = places - along[..., None] * axis
    to_right = (right - apex) - (right - apex) @ axis / (axis @ axis) * axis
    radii, inner_mm = np.linalg.norm(across, axis=-1), 26 * result.size**2
    kinds = [
        (along < 0) | (along > 1),
        radii < inner_mm,
        radii**2 < inner_mm**2 + 400,
        np.linalg.norm(across - to_right * 0.8, axis=-1) < 1.1 * inner_mm,
    ]
    return Segmentation(
        np.select(kinds, [0, 3, 2, 1], 0).astype(np.uint8),
        grid,
        NAMES,
        status="found",
        margins_ml={1: 12.0, 2: 9.0, 3: 6.0},
        error_correlations=dict.fromkeys(NAMES, 0.5),
    )
