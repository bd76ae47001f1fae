"""Synthetic scans with known landmarks."""

import json

import numpy as np
import SimpleITK as sitk
from scipy.interpolate import RBFInterpolator
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from landmark_detector import Progress
from landmark_detector.core.geometry import Grid, affine, transform, untransform
from landmark_detector.core.resources import resource
from landmark_detector.core.scan import Scan, to_image
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.intensity import PercentileWindow
from landmark_detector.detection.pose_models import AnyPose, InSlices
from landmark_detector.io.markups import read_markups
from landmark_detector.training.budget import Budget
from landmark_detector.training.cascade import Cascade
from landmark_detector.training.data_summary import DataSummary
from landmark_detector.training.few_specimens import Population

# Centre (mm), radius (mm) and brightness of each ball. Their centres are the landmarks.
BALLS = {
    "large": ((0, -22, 0), 15, 1.0),
    "dark": ((26, 12, 4), 11, 0.05),
    "small": ((-24, 16, -4), 8, 0.8),
    "top": ((6, 4, 24), 10, 0.65),
    "bottom": ((-4, 0, -24), 9, 1.0),
}


def phantom(seed, *, stack=True):
    """An image, its label map and its points. A stack is thick-sliced; the other kind is CT."""
    rng = np.random.default_rng(seed)
    size, spacing = ((64, 60, 15), (2.5, 2.5, 7.0)) if stack else ((46, 44, 42), (3.0, 3.0, 3.0))
    grid = Grid(size, affine(np.diag(spacing), rng.uniform(-100, 100, 3)))
    turn = [0, 0, rng.uniform(-0.7, 0.7)] if stack else rng.uniform(-0.2, 0.2, 3)
    pose = affine(
        Rotation.from_rotvec(turn).as_matrix() * rng.uniform(0.88, 1.12),
        grid.corners_lps_mm.mean(axis=0) + rng.uniform(-1, 1, 3) * (14, 14, 5),
    )
    places = untransform(pose, transform(grid.index_to_lps, np.indices(size[::-1]).T[..., ::-1]))
    values = 0.35 * (np.linalg.norm(places, axis=-1) < 52)
    tissues, points = np.zeros(size, np.uint8), {}
    for number, (label, (centre, radius, brightness)) in enumerate(BALLS.items(), 1):
        centre = centre + rng.normal(0, 2, 3)
        inside = np.clip((radius - np.linalg.norm(places - centre, axis=-1)) / 3 + 0.5, 0, 1)
        values += inside * (brightness - values)
        tissues[inside > 0.5] = number
        points[label] = transform(pose, centre)
    values += rng.normal(0, 0.02, size)
    values = np.abs(values) * rng.uniform(200, 900) if stack else values * 2000 - 1000
    return to_image(values.T.astype(np.int16), grid), to_image(tissues.T.copy(), grid), points


def specimen(seed, turn):
    """A phantom without Hounsfield values, and its points, turned or mirrored by a matrix."""
    image, _, points = phantom(seed, stack=False)
    image.SetDirection(turn.ravel())
    image.SetOrigin(turn @ image.GetOrigin())
    return image + 1000, {label: turn @ point for label, point in points.items()}


def write_points(path, points, **markup):
    placed = [{"label": label, "position": list(point)} for label, point in points.items()]
    path.write_text(
        json.dumps({"markups": [{"type": "Fiducial", "controlPoints": placed} | markup]})
    )


def write_dataset(folder, seeds, *, stack=True, label_maps=True):
    for part in ("images", "landmarks", "labels"):
        (folder / part).mkdir(parents=True)
    for seed in seeds:
        image, tissues, points = phantom(seed, stack=stack)
        sitk.WriteImage(image, folder / "images" / f"subject{seed}.nrrd")
        write_points(folder / "landmarks" / f"subject{seed}.mrk.json", points)
        if label_maps:
            sitk.WriteImage(tissues, folder / "labels" / f"subject{seed}.nii.gz")
    return folder


def anatomy_of(kind, shape_mm, scale_mm):
    """`kind` is "stack" or "patient"."""
    pose_model, share = (InSlices(), 0.98) if kind == "stack" else (AnyPose(), 0.998)
    return Anatomy(pose_model, PercentileWindow(0.02, share, False), shape_mm, scale_mm)


def cascade_over(examples, anatomy, copies, threads=1):
    data = DataSummary(anatomy, np.full(3, 0.1), 20)
    population = Population(examples, len(examples), "specimens")
    return Cascade(population, data, Budget(1, len(examples), copies), 0, threads, Progress())


def bent_demo(name, seed, sigma_mm=5):
    """A demo scan and its points, bent so that the model's mean shape no longer fits them."""
    scan = Scan.from_image(sitk.ReadImage(resource("Demo", f"{name}.nii.gz")))
    points, grid = read_markups(resource("Demo", f"{name}.mrk.json")), scan.grid
    moves = np.random.default_rng(seed).normal(0, sigma_mm, (len(points), 3))
    moves[:, 2] *= scan.is_ct  # A stack's slices stay flat.
    moved = np.array(list(points.values())) + moves
    field = RBFInterpolator(moved, moves, kernel="gaussian", epsilon=1 / 35, degree=-1)
    places = transform(grid.index_to_lps, np.indices(grid.size).T.reshape(-1, 3))
    sources = grid.to_index(places - field(places)).T[::-1]
    voxels = map_coordinates(scan.voxels, sources, order=1, mode="nearest")
    return to_image(voxels.reshape(scan.voxels.shape), grid), dict(zip(points, moved, strict=True))


def errors_mm(result, points):
    return np.linalg.norm(
        result.points_lps_mm - [points[p.label] for p in result.landmarks], axis=1
    )


class Recorder(Progress):
    def __init__(self):
        self.tasks, self.notes, self.warnings = [], [], []
        self.note, self.warn = self.notes.append, self.warnings.append

    def start(self, task, steps):
        self.tasks.append(task)


def beating(image, points, count=12):
    """The frames [frame, k, j, i] and their points, as the scan shrinks and grows again."""
    scan, centre = Scan.from_image(image), np.mean(list(points.values()), axis=0)
    grid, frames, moved = scan.stored_grid, [], []
    for size in 0.91 + 0.09 * np.cos(2 * np.pi * np.arange(count) / count):
        change = affine(np.diag([size, size, 1]), centre * (1 - size) * (1, 1, 0))
        values = scan.sample(Grid(grid.size, np.linalg.solve(change, grid.index_to_lps)))
        frames.append(np.nan_to_num(values).round())
        moved.append({label: transform(change, point) for label, point in points.items()})
    return np.array(frames), moved


def write_cine(path, frames, grid):
    sitk.WriteImage(sitk.JoinSeries([to_image(frame, grid) for frame in frames]), path)
    return path


def ring_heart():
    """A label map in 5 mm slices (1 right ventricle, 2 wall, 3 cavity) and its points."""
    grid = Grid((60, 50, 20), affine(np.diag([2.0, 2.0, 5.0]), np.array([-71.0, -49.0, -5.0])))
    x, y, z = transform(grid.index_to_lps, np.indices(grid.size).T).transpose(3, 0, 1, 2)
    inside, radius = (z >= 0) & (z < 85), np.hypot(x, y)
    labels = np.select(
        [(radius < 22) & (z >= 10), radius < 30, np.hypot(x + 30, y) < 30], [3, 2, 1], 0
    )
    points = {
        "apex": (0, 0, 0),
        "mitral_centre": (0, 0, 80),
        "RV_insertion_anterior": (-15, -26, 40),
        "RV_insertion_inferior": (-15, 26, 40),
        "RV_lateral": (-60, 0, 40),
    }
    return (labels * inside).astype(np.uint8), grid, points


def write_heart_atlases(folder, image, points, count=3):
    """Turned and scaled copies of a scan, whose one label is a rod between apex and base."""
    grid = Scan.from_image(image).stored_grid
    places = transform(grid.index_to_lps, np.indices(grid.size).T) - points["apex"]
    axis = points["mitral_centre"] - points["apex"]
    along = places @ axis / (axis @ axis)
    radii = np.linalg.norm(places - along[..., None] * axis, axis=-1)
    labels = np.select([(along < 0) | (along > 1), radii < 20, radii < 30], [0, 3, 2], 0)
    for part in ("images", "landmarks", "labels"):
        (folder / part).mkdir(parents=True)
    for number, size in enumerate(np.linspace(0.9, 1.1, count)):
        change = affine(Rotation.from_rotvec([0, 0, number]).as_matrix() * (size, size, 1))
        own = Grid(grid.size, change @ grid.index_to_lps)
        sitk.WriteImage(
            to_image(sitk.GetArrayFromImage(image), own), folder / f"images/{number}.nrrd"
        )
        sitk.WriteImage(to_image(labels.astype(np.uint8), own), folder / f"labels/{number}.nrrd")
        moved = {label: transform(change, point) for label, point in points.items()}
        write_points(folder / f"landmarks/{number}.mrk.json", moved)
    return labels


def dice(first, second):
    return 2 * np.sum(first & second) / (first.sum() + second.sum())
