"""Where the commands with one result write it, and how each knows that of release 0.1.0."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from landmark_detector.core.geometry import transform
from landmark_detector.core.scan import Frames, Scan
from landmark_detector.io.ownership import Outputs
from landmark_detector.io.scans import itk_path, read_scan
from landmark_detector.io.tables import MEASUREMENT_COLUMNS, read_table
from landmark_detector.segmentation.label_maps import SUFFIX, is_unedited

MEAN_POSE = "_mean_pose"
_SAMPLES = 2000
_SAME_VALUES = 1e-3  # of the scan's range
_SAME_SHARE = 0.98


def view_outputs(folder: Path, scan: Scan, frames: Frames, inputs: Iterable[Path]) -> Outputs:
    """They belong to all frames, since another model may take another for the same phase."""

    def recognises(path: Path) -> bool:
        if path.name.endswith(SUFFIX):
            return is_unedited(path, scan)
        if not path.stem.endswith(MEAN_POSE):
            return is_resampled(path, scan, sitk.Transform())
        mapping = sitk.ReadTransform(itk_path(path.with_suffix(".tfm")))
        return is_resampled(path.with_suffix(".nrrd"), scan, mapping)

    return Outputs(folder, ("views", frames.digest), inputs, recognises)


def is_resampled(path: Path, scan: Scan, mapping: sitk.Transform) -> bool:
    """Whether the file shows this scan through this map."""
    view = read_scan(path)
    indices = np.random.default_rng(0).integers(view.grid.size, size=(_SAMPLES, 3))
    places = transform(view.grid.index_to_lps, indices).tolist()
    sources = scan.grid.to_index(np.array([mapping.TransformPoint(place) for place in places]))
    inside = np.all((sources >= 0) & (sources <= np.array(scan.grid.size) - 1), axis=1)
    # A copy of the scan itself is someone's own file.
    if not inside.any() or Frames((view,)).digest == Frames((scan,)).digest:
        return False
    from scipy.ndimage import map_coordinates

    expected = map_coordinates(scan.voxels, sources[inside].T[::-1], order=1)
    gaps = np.abs(view.voxels[tuple(indices[inside].T[::-1])] - expected)
    return bool(np.mean(gaps <= _SAME_VALUES * np.ptp(scan.voxels)) >= _SAME_SHARE)


def measurement_outputs(dataset: Path, output: Path, rows: Sequence[Sequence[str]]) -> Outputs:
    def values(table: Iterable[Sequence[str]]) -> set[tuple[str, ...]]:
        return {(*row[:3], *row[4:5], *row[6:]) for row in table}

    def recognises(path: Path) -> bool:
        return values(read_table(path, MEASUREMENT_COLUMNS)) <= values(rows)

    return Outputs(output.parent, ("measure", dataset), (), recognises)
