"""Adding a case to a data set that other runs may be adding to."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from landmark_detector.core.curves import Curve
from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.landmark import Landmark
from landmark_detector.core.scan import Scan
from landmark_detector.core.surface import SurfaceScan
from landmark_detector.io.atomic import writing_in
from landmark_detector.io.checksums import read_header
from landmark_detector.io.dataset import add_case, case_files
from landmark_detector.io.meshes import is_written_here
from landmark_detector.io.ownership import require_not_among


def add_own_case(
    dataset: Path,
    name: str,
    scan: Scan,
    landmarks: Iterable[Landmark],
    *,
    inputs: Sequence[Path] = (),
    curves: Sequence[Curve] = (),
    semilandmarks: Collection[str] = (),
    overwrite: bool = False,
    allow_doubtful: bool = False,
) -> None:
    """As `add_case`, but it overwrites only a case that was added in this way."""
    with writing_in(dataset):
        if overwrite:
            _require_added(dataset, name, inputs, is_mesh=isinstance(scan, SurfaceScan))
        add_case(
            dataset,
            name,
            scan,
            landmarks,
            curves=curves,
            semilandmarks=semilandmarks,
            overwrite=overwrite,
            allow_doubtful=allow_doubtful,
        )


def _require_added(dataset: Path, name: str, inputs: Sequence[Path], *, is_mesh: bool) -> None:
    """The scan of an added case has no header fields to lose."""
    scan, markups = case_files(dataset, name, is_mesh=is_mesh)
    require_not_among(scan, inputs)
    require_not_among(markups, inputs)
    is_added = is_written_here if is_mesh else _is_bare
    if (scan.exists() or markups.exists()) and not (scan.is_file() and is_added(scan)):
        there = scan if scan.exists() else markups
        raise LandmarkError(f"{there} was not added by this program; choose another name")


def _is_bare(path: Path) -> bool:
    fields = read_header(path, ":")[0]
    has_own_fields = any(text.startswith("=") for text in fields.values())
    return (fields.get("type"), fields.get("encoding")) == ("float", "gzip") and not has_own_fields
