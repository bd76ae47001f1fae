"""A data set's cases as atlases, and choosing those most like a target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from landmark_detector.core.edge_fit import marked_corners_lps_mm
from landmark_detector.core.errors import LandmarkError, naming
from landmark_detector.core.geometry import Grid, affine, unit_axes
from landmark_detector.core.landmark import Landmark, pin_at, positions_of
from landmark_detector.core.progress import Progress, map_with_progress, thread_count
from landmark_detector.core.scan import Scan
from landmark_detector.detection.anatomy import Anatomy, fixes_pose
from landmark_detector.detection.model import Model
from landmark_detector.detection.result import require_anatomy
from landmark_detector.io.dataset import Case, Dataset
from landmark_detector.io.label_checks import check_label_maps
from landmark_detector.registration.linear import LinearKind
from landmark_detector.registration.points import pair_up
from landmark_detector.segmentation.label_maps import read_names
from stratified_forest.arrays import Array

MAX_TISSUES = 255
_THUMBNAIL_VOXEL, _THUMBNAIL_BORDER = 0.08, 0.3  # times the anatomy's scale
_SHAPE_WEIGHT = 0.5


@dataclass(frozen=True, eq=False)
class Posed:
    """A scan's landmarks, in the model's order, and the anatomy's pose that they give."""

    landmarks: tuple[Landmark, ...]
    pose: Array

    @classmethod
    def of(cls, scan: Scan, landmarks: Sequence[Landmark], anatomy: Anatomy) -> "Posed":
        points = positions_of(landmarks)
        if not fixes_pose(points):
            raise LandmarkError(
                "it has too few landmarks to be aligned: three sure ones, not on one line"
            )
        return cls(tuple(landmarks), anatomy.true_pose(points, scan))

    def thumbnail(self, scan: Scan, anatomy: Anatomy) -> Array:
        """A small picture of the scan in the mean pose."""
        mean = Posed(tuple(pin_at("", point) for point in anatomy.mean_shape_mm), np.eye(4))
        voxel_mm = _THUMBNAIL_VOXEL * anatomy.scale_mm
        border_mm = _THUMBNAIL_BORDER * anatomy.scale_mm
        low = anatomy.mean_shape_mm.min(axis=0) - border_mm
        size = (np.ptp(anatomy.mean_shape_mm, axis=0) + 2 * border_mm) // voxel_mm + 1
        to_scan = alignment(mean, self) @ affine(voxel_mm * np.eye(3), low)
        return scan.shrunk(voxel_mm).sample(Grid(tuple(size.astype(int).tolist()), to_scan)).ravel()


def require_volumes(model: Model) -> None:
    if model.is_flat:
        raise LandmarkError("segmenting needs 3D volumes, and this model learnt from 2D images")


def alignment(target: Posed, atlas: Posed) -> Array:
    """Nine parameters, along the anatomy's own axes, from the target's LPS to the atlas's."""
    shared = [
        (ours, theirs)
        for ours, theirs in zip(target.landmarks, atlas.landmarks, strict=True)
        if ours.position_lps_mm and theirs.position_lps_mm
    ]
    pairs = pair_up([p for p, _ in shared], [p for _, p in shared], unit_axes(target.pose))
    if pairs.obstacle("similarity"):
        return atlas.pose @ np.linalg.inv(target.pose)
    # One header may mirror its anatomy where the other does not.
    sign = np.sign(np.linalg.det(target.pose) * np.linalg.det(atlas.pose))
    pairs = replace(pairs, fixed=sign * pairs.fixed)
    kind: LinearKind = "similarity" if pairs.obstacle("similarity9") else "similarity9"
    return pairs.fit(kind) @ affine(sign * np.eye(3))


@dataclass(frozen=True, eq=False)
class Atlas:
    """Only this much stays in memory; the scans of the chosen ones are read again."""

    case: Case
    posed: Posed
    thumbnail: Array
    values: tuple[int, ...]
    names: dict[int, str]
    """What its file calls them, if anything."""
    corners_lps_mm: Array
    """Of the box around its labels."""


class Atlases:
    """The cases of a data set that have label maps. Those without points get the model's."""

    def __init__(
        self,
        dataset: Dataset,
        model: Model,
        *,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> None:
        require_volumes(model)
        self.model, progress = model, progress or Progress()
        cases = [case for case in dataset.relabelled(model.labels).cases if case.label_map_path]
        if not cases:
            raise LandmarkError("the atlases have no label maps; put them in labels/")
        self.members: list[Atlas] = []
        self._allows_doubtful, threads = dataset.allows_doubtful, thread_count(threads)
        for message in dataset.doubts:
            progress.warn(message)
        check_label_maps(cases, threads, progress)
        for outcome in map_with_progress("Reading atlases", self._survey, cases, threads, progress):
            if isinstance(outcome, str):
                progress.warn(outcome)
            else:
                self.members.append(outcome)
        if not self.members:
            raise LandmarkError("none of the atlases can be used")
        self.values = sorted({value for atlas in self.members for value in atlas.values})
        if len(self.values) > MAX_TISSUES:
            raise LandmarkError(f"the label maps have more than {MAX_TISSUES} values")
        names = {own.value: own.name for own in dataset.about.segments}
        in_files = _agreed_names(self.members)
        names = in_files | names or model.segment_names
        self.names = names_of(self.values, names)

    def _survey(self, case: Case) -> Atlas | str:
        try:
            scan, label_map = case.read_scan(), case.read_label_map()
            with naming(f"case {case.name}"):
                landmarks = self._landmarks(case, scan)
                posed = Posed.of(scan, landmarks, self.model.anatomy)
                thumbnail = posed.thumbnail(scan, self.model.anatomy)
        except LandmarkError as error:
            return f"an atlas is left out: {error}"
        corners = marked_corners_lps_mm(label_map)
        values = np.unique(label_map.voxels[label_map.voxels != 0]).astype(int)
        names = read_names(Path(str(case.label_map_path)))
        return Atlas(case, posed, thumbnail, tuple(values.tolist()), names, corners)

    def _landmarks(self, case: Case, scan: Scan) -> list[Landmark]:
        """In the model's order. Doubtful detections count only if the data set allows them."""
        points = case.landmarks
        if not fixes_pose(case.points_in_order(self.model.tracked_labels)):
            points = require_anatomy(self.model.detect(scan, threads=1)).landmarks
        kept = {p.label: p for p in points if self._allows_doubtful or p.status != "doubtful"}
        return [kept.get(label, Landmark(label, "absent")) for label in self.model.tracked_labels]

    def most_like(self, scan: Scan, target: Posed, count: int) -> list[Atlas]:
        """By the correlation of their pictures, less how much they must be stretched."""
        thumbnail = target.thumbnail(scan, self.model.anatomy)

        def likeness(atlas: Atlas) -> float:
            both = np.array([thumbnail, atlas.thumbnail], float)
            both = np.sqrt(both - np.nanmin(both, axis=1, keepdims=True))
            ours, theirs = np.nan_to_num(both - np.nanmean(both, axis=1, keepdims=True))
            correlation = ours @ theirs / np.sqrt(ours @ ours * (theirs @ theirs) + 1e-30)
            stretches = np.linalg.svd(alignment(target, atlas.posed)[:3, :3], compute_uv=False)
            return float(correlation - _SHAPE_WEIGHT * np.abs(np.log(stretches)).mean())

        return sorted(self.members, key=likeness, reverse=True)[:count]


def _agreed_names(atlases: Sequence[Atlas]) -> dict[int, str]:
    """Slicer numbers segments in the order of their drawing, which may differ between files."""
    names: dict[int, str] = {}
    values: dict[str, int] = {}
    for atlas in atlases:
        for value, name in atlas.names.items():
            names.setdefault(value, name)
            if values.setdefault(name.casefold(), value) != value:
                raise LandmarkError(
                    f"case {atlas.case.name} gives {name!r} the value {value}, and another atlas "
                    f"{values[name.casefold()]}; number the segments alike"
                )
    return names


def names_of(values: Sequence[int], known: Mapping[int, str]) -> dict[int, str]:
    return {value: known.get(value, f"Segment {value}") for value in values}
