"""Whether a label map belongs to a scan.

Each threshold lies just beyond the worst of the 198 true pairs in the cardiac training set.
"""

from collections.abc import Iterable

import numpy as np

from landmark_detector.core.edge_fit import EdgeFit
from landmark_detector.core.errors import MismatchError
from landmark_detector.core.geometry import Grid
from landmark_detector.core.scan import Scan

CLEAR_FIT = 0.17
"""Borders that score this much above chance lie on edges. The worst true pair has 0.19."""
_LEAST_OF_BEST = 0.85  # True pairs score at least 0.9 of their best shift.
_LEAST_SHIFT = 0.02  # of the labels' size; less is a matter of drawing
_DISTINCT = 2.3  # times chance; true pairs have at least 2.7
_LEAST_OF_RIVAL = 0.8
_LEAST_FACES = 200  # Fewer fit somewhere by luck.
_LOST_HEADER = "the label map seems to have lost its header, or to have another; copy the scan's"
OFF_EDGES = (
    "the label map's borders do not lie on the scan's edges; it may be shifted, or another "
    "patient's or another phase's"
)


def checked_fit(
    scan: Scan, label_map: Scan, rivals: Iterable[tuple[str, Scan]] = ()
) -> float | None:
    """How far above chance the borders lie on edges; None if there are too few to tell.

    It raises if they plainly belong elsewhere. `rivals` are named scans of the same subject.
    """
    is_inside = np.nan_to_num(label_map.sample(scan.grid, nearest=True)).any()
    fit = EdgeFit(scan, label_map) if is_inside else None
    if _fits_by_index(scan, label_map, fit):
        raise MismatchError(_LOST_HEADER)
    if fit is None:
        raise MismatchError(
            "the label map marks nothing inside the scan; it may have lost its header, or be "
            "another patient's"
        )
    if fit.face_count < _LEAST_FACES:
        return None
    for name, rival in rivals:
        if _is_same(rival.grid, scan.grid):
            theirs = EdgeFit(rival, label_map)
            if fit.score < _LEAST_OF_RIVAL * theirs.score and _is_clear(theirs.score, theirs):
                raise MismatchError(f"the label map fits {name} better; it may be another phase's")
    best, shift_mm = fit.best
    if (
        fit.score < _LEAST_OF_BEST * best
        and shift_mm > _LEAST_SHIFT * fit.side_mm
        and _is_clear(best, fit)
    ):
        raise MismatchError(
            f"the label map fits the scan better {shift_mm:.2g} mm away; it is shifted, or is "
            "another patient's or another phase's"
        )
    return fit.score - fit.chance


def _is_clear(score: float, fit: EdgeFit) -> bool:
    return score > max(fit.chance + CLEAR_FIT, _DISTINCT * fit.chance)


def _is_same(first: Grid, second: Grid) -> bool:
    gaps_mm = np.abs(first.corners_lps_mm - second.corners_lps_mm)
    return first.size == second.size and bool(gaps_mm.max() < first.spacing_mm.min() / 2)


def _fits_by_index(scan: Scan, label_map: Scan, fit: EdgeFit | None) -> bool:
    """Whether the labels have the scan's voxel counts, other axes, and need the scan's header."""
    ours, theirs = scan.stored_grid, label_map.stored_grid
    is_bare = np.allclose(np.abs(theirs.index_to_lps), np.eye(4))
    has_same_axes = np.allclose(ours.index_to_lps[:, :3], theirs.index_to_lps[:, :3], atol=1e-3)
    if ours.size != theirs.size or _is_same(ours, theirs) or (has_same_axes and not is_bare):
        return False
    if is_bare:
        return True
    mended = EdgeFit(
        scan, Scan.from_array(label_map.sample(theirs, nearest=True), ours.index_to_lps)
    )
    return (
        mended.face_count >= _LEAST_FACES
        and _is_clear(mended.score, mended)
        and (fit is None or not fit.face_count or fit.score < _LEAST_OF_BEST * mended.score)
    )
