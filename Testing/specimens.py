"""Synthetic meshes with known landmarks: a symmetric body with horns, knobs and a crest."""

from functools import cache

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from landmark_detector import add_case
from landmark_detector.core.curves import Curve
from landmark_detector.core.landmark import as_landmarks
from landmark_detector.core.surface import Surface, SurfaceScan

# Direction, height and width of each bump, on a unit sphere. Their tips are the landmarks.
BUMPS = {
    "snout": ((0, -1, -0.1), 0.45, 0.3),
    "tail": ((0, 1, 0.3), 0.25, 0.14),
    "chin": ((0, -0.5, -1), 0.2, 0.16),
    **{
        f"{name}_{side}": ((sign * x, y, z), height, width)
        for name, (x, y, z), height, width in (
            ("horn", (0.6, -0.5, 0.8), 0.5, 0.13),
            ("cheek", (1, -0.1, -0.2), 0.3, 0.22),
            ("heel", (0.6, 0.8, -0.7), 0.35, 0.16),
        )
        for side, sign in (("left", 1), ("right", -1))
    },
}
CREST = Curve("crest", tuple(f"crest-{n}" for n in range(1, 16)))
PATCH = tuple(f"flank-{n}" for n in range(1, 26))
_AXES_MM = np.array([8.0, 13.0, 6.5])


def _unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@cache
def _sphere(count):
    heights, turns = np.linspace(-1, 1, count + 2)[1:-1], np.arange(count) * np.pi * (3 - 5**0.5)
    rings = np.sqrt(1 - heights**2)
    directions = np.column_stack([rings * np.cos(turns), rings * np.sin(turns), heights])
    triangles = ConvexHull(directions).simplices
    is_inward = np.linalg.det(directions[triangles]) < 0
    return directions, np.where(is_inward[:, None], triangles[:, ::-1], triangles)


def mesh_specimen(seed, *, vertices=6000, semilandmarks=False):
    """A scan of a mesh in a random pose, and its points by label."""
    rng = np.random.default_rng(seed)
    tips = np.array([own[0] for own in BUMPS.values()], float)
    heights, widths = np.array([own[1:] for own in BUMPS.values()]).T
    # The two sides vary together, and the three bumps of the midline stay on it.
    shifts, gains = rng.normal(0, 0.03, tips.shape), rng.uniform(0.85, 1.15, len(tips))
    shifts[:3, 0], shifts[4::2], gains[4::2] = 0, shifts[3::2] * (-1, 1, 1), gains[3::2]
    tips, heights = _unit(tips + shifts + rng.normal(0, 0.006, tips.shape)), heights * gains
    axes, ridge = _AXES_MM * rng.uniform(0.92, 1.08, 3), rng.uniform(0.1, 0.2)
    turn, centre = Rotation.random(random_state=rng).as_matrix(), rng.uniform(-40, 40, 3)

    def on_surface(directions):
        gaps = np.linalg.norm(directions[:, None] - tips, axis=2)
        radii = 1 + np.exp(-((gaps / widths) ** 2)) @ heights
        radii += ridge * np.exp(-((directions[:, 0] / 0.1) ** 2)) * np.maximum(directions[:, 2], 0)
        return (directions * radii[:, None] * axes) @ turn.T + centre

    points = dict(zip(BUMPS, on_surface(tips), strict=True))
    if semilandmarks:
        crest = [(0, np.sin(angle), np.cos(angle)) for angle in np.linspace(-0.9, 0.9, 15)]
        flank = [(1, y, z) for y in np.linspace(0.1, 0.9, 5) for z in np.linspace(0, 0.8, 5)]
        places = on_surface(_unit(np.array(crest + flank)))
        points |= dict(zip((*CREST.labels, *PATCH), places, strict=True))
    directions, triangles = _sphere(vertices)
    return SurfaceScan(Surface.cleaned(on_surface(directions), triangles)), points


def write_mesh_dataset(folder, seeds, *, semilandmarks=False):
    roles = {"curves": (CREST,), "semilandmarks": frozenset(PATCH)} if semilandmarks else {}
    for seed in seeds:
        scan, points = mesh_specimen(seed, semilandmarks=semilandmarks)
        add_case(folder, f"specimen{seed}", scan, as_landmarks(points), **roles)
    return folder
