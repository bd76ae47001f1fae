"""The scans on which released models must keep their answers."""

import numpy as np
import SimpleITK as sitk

from phantoms import phantom


def probe_scans(stack):
    """By name, an image and its pins: whole, cut off, blanked, noisy, pinned, and pure noise."""
    image, _, points = phantom(100, stack=stack)
    other, _, other_points = phantom(101, stack=stack)
    voxels, rng = sitk.GetArrayFromImage(image), np.random.default_rng(0)

    def like(values):
        made = sitk.GetImageFromArray(values.astype(np.float32))
        made.CopyInformation(image)
        return made

    i, j, k = image.TransformPhysicalPointToIndex(points["dark"])
    blanked = voxels.copy()
    blanked[max(k - 4, 0) : k + 5, j - 5 : j + 6, i - 5 : i + 6] = voxels.min()
    cut = other.TransformPhysicalPointToIndex(other_points["bottom"])[2] + 3
    return {
        "whole": (image, {}),
        "another": (other, {}),
        "cut off": (other[:, :, cut:], {}),
        "blanked": (like(blanked), {}),
        "noisy": (like(voxels + rng.normal(0, voxels.std(), voxels.shape)), {}),
        "near pin": (image, {"top": points["top"] + 2}),
        "far pin": (image, {"top": points["top"] + (0, 45, 0)}),
        "noise": (like(rng.permutation(voxels.ravel()).reshape(voxels.shape)), {}),
    }
