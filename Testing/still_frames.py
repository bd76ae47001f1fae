"""Series of frames in which a heart does not beat."""

import numpy as np
from scipy import ndimage

KINDS = ("echoes", "diffusion", "repeats", "drift", "uptake")


def still_frames(kind, voxels, blood, count, rng):
    """[frame, k, j, i] `blood` marks the voxels that take up contrast."""
    bright = np.percentile(voxels, 99)
    frames = []
    for time in np.linspace(0, 1, count):
        noise = 0.02
        if kind == "echoes":
            frame, noise = voxels * np.exp(-(2 + 22 * time) / (20 + 60 * voxels / bright)), 0.005
        elif kind == "diffusion":
            frame = voxels * np.exp(-time * (0.3 + 0.7 * np.minimum(voxels / bright, 1)))
        elif kind == "drift":
            frame = ndimage.shift(voxels, time * np.array([0.6, 4, -3]), order=1, mode="nearest")
        elif kind == "uptake":
            frame = voxels * (
                1 + (1.2 * time - 0.5) * ndimage.gaussian_filter(1.0 * blood, (0, 1, 1))
            )
        else:
            frame, noise = voxels, 0.06
        frames.append(frame + rng.normal(0, noise * bright, voxels.shape))
    return np.array(frames)
