"""A synthetic radiograph: a head with five unlike marks, which has no mirror symmetry."""

import json

import numpy as np
import SimpleITK as sitk
from pydicom import uid

from dicom_files import save
from landmark_detector.core.curves import Curve
from landmark_detector.core.geometry import turn_about_z
from landmark_detector.core.landmark import as_landmarks
from landmark_detector.io.markups import write_markups

PIXEL_MM, SIZE = 0.8, (150, 170)
# Each mark's place, its half-widths and its brightness.
MARKS = {
    "eye": ((20, -18), (6, 4), -70),
    "ear": ((-22, -4), (4, 7), 90),
    "nose": ((33, 4), (4, 4), 100),
    "chin": ((16, 32), (9, 3), 80),
    "crown": ((-8, -33), (3, 3), 70),
}
BROW = Curve("brow", ("brow-1", "brow-2", "brow-3", "brow-4", "brow-5"))
MEASUREMENTS = {
    "face": {"distance": ["eye", "chin"]},
    "tilt": {"angle": ["ear", "eye", "crown", "chin"]},
    "index": {"ratio": ["face", {"distance": ["ear", "nose"]}]},
}


def film(seed, degrees=0, *, flipped=False):
    """Its pixels as [row, column], and its points in LPS, which include those of the brow."""
    rng = np.random.default_rng(seed)
    linear = turn_about_z(np.radians(degrees + rng.uniform(-8, 8)))[:2, :2] * rng.uniform(
        0.92, 1.08
    )
    linear = linear * (-1 if flipped else 1, 1)
    centre = np.array(SIZE) * PIXEL_MM / 2 + rng.uniform(-5, 5, 2)
    own = (np.indices(SIZE).T * PIXEL_MM - centre) @ np.linalg.inv(linear).T

    def blob(middle, half_widths):
        distances = np.linalg.norm((own - middle) / half_widths, axis=-1)
        return 0.5 - 0.5 * np.tanh((distances - 1) * min(half_widths))

    values, places = 70 + 30 * blob((0, 0), (42, 46)), {}
    # A spine and a mouth, so that no turn or flip of the head looks much like it.
    values += 120 * blob((-20, 30), (10, 22)) - 80 * blob((12, 14), (15, 7))
    for label, (place, half_widths, brightness) in MARKS.items():
        places[label] = place + rng.normal(0, 1.2, 2)
        values += brightness * blob(places[label], half_widths)
    for label, angle in zip(BROW.labels, np.radians(np.linspace(-80, -20, 5)), strict=True):
        places[label] = np.array([42 * np.cos(angle), 46 * np.sin(angle)])
    pixels = (values + rng.normal(0, 3, values.shape)).clip(0, 255).astype(np.uint8)
    return pixels, {label: np.append(linear @ at + centre, 0) for label, at in places.items()}


def as_image(pixels):
    image = sitk.GetImageFromArray(pixels)
    image.SetSpacing((PIXEL_MM, PIXEL_MM))
    return image


def write_picture(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(sitk.GetImageFromArray(pixels, isVector=pixels.ndim > 2), path)
    return path


def write_radiograph(path, pixels, **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    usual = {"SOPClassUID": uid.DigitalXRayImageStorageForPresentation, "Modality": "DX"}
    save(path, pixels, **usual | {"PixelRepresentation": 0} | fields)
    return path


def write_film_dataset(folder, seeds):
    (folder / "landmarks").mkdir(parents=True)
    for seed in seeds:
        pixels, points = film(seed)
        write_picture(folder / "images" / f"film{seed}.png", pixels)
        write_markups(folder / "landmarks" / f"film{seed}.mrk.json", as_landmarks(points), [BROW])
    about = {"spacing_mm": PIXEL_MM, "measurements": MEASUREMENTS}
    (folder / "dataset.json").write_text(json.dumps(about))
    return folder
