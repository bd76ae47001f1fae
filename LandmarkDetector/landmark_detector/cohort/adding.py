"""Adding a case to a data set that other runs may be adding to."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from landmark_detector.core.curves import Curve
from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.landmark import Landmark
from landmark_detector.core.scan import Scan
from landmark_detector.io.atomic import writing_in
from landmark_detector.io.checksums import read_header
from landmark_detector.io.dataset import add_case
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
            _require_added(dataset, name, inputs)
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


def _require_added(dataset: Path, name: str, inputs: Sequence[Path]) -> None:
    """The scan of an added case has no header fields to lose."""
    for scans, points in ((dataset, dataset), (dataset / "images", dataset / "landmarks")):
        scan, markups = scans / f"{name}.nrrd", points / f"{name}.mrk.json"
        require_not_among(scan, inputs)
        require_not_among(markups, inputs)
        if (scan.exists() or markups.exists()) and not (scan.is_file() and _is_bare(scan)):
            there = scan if scan.exists() else markups
            raise LandmarkError(f"{there} was not added by this program; choose another name")


def _is_bare(path: Path) -> bool:
    fields = read_header(path, ":")[0]
    has_own_fields = any(text.startswith("=") for text in fields.values())
    return (fields.get("type"), fields.get("encoding")) == ("float", "gzip") and not has_own_fields
