"""Whether a label map belongs to one frame of a heart's scan."""

from landmark_detector.core.belonging import CLEAR_FIT, OFF_EDGES, checked_fit
from landmark_detector.core.errors import MismatchError, naming
from landmark_detector.core.scan import Scan
from landmark_detector.detection.result import Result
from landmark_detector.heart.beat import CineResult


def require_own_labels(label_map: Scan, frame: Result, cine: CineResult, case: str) -> None:
    """A heart's wall shows in any scan, so its borders must lie on edges."""
    phases = ((phase, cine.frames[number]) for phase, number in cine.phases.items())
    rivals = [(phase, other.scan) for phase, other in phases if other is not frame]
    with naming(f"case {case}"):
        fit = checked_fit(frame.scan, label_map, rivals)
        if fit is not None and fit < CLEAR_FIT:
            raise MismatchError(OFF_EDGES)
