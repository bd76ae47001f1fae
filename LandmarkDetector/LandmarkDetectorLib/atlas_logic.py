"""What Landmark Atlas does, for its panel and for scripts. It needs no window."""

from pathlib import Path
from typing import Any, Literal, get_args

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from landmark_detector import LandmarkError, measure
from landmark_detector.background import jobs
from landmark_detector.core.errors import naming
from landmark_detector.core.landmark import status_of
from landmark_detector.core.measurements import Reading
from landmark_detector.detection.result import require_anatomy
from landmark_detector.heart import tables
from landmark_detector.heart.function import CardiacFunction
from landmark_detector.heart.planes import Heart
from landmark_detector.heart.wall import WallSegment
from landmark_detector.io.tables import save_table
from landmark_detector.registration.mean_pose import mean_pose_to_lps
from landmark_detector.registration.points import Kind
from landmark_detector.segmentation.fusion import FUSIONS, Fusion
from landmark_detector.segmentation.label_maps import SUFFIX
from LandmarkDetectorLib import (
    markups,
    measuring,
    scan_nodes,
    segmented_frame,
    segmenting,
    segments,
    views,
    volume_curve,
)
from LandmarkDetectorLib.alignment import Alignment, Marked
from LandmarkDetectorLib.cine_correction import correction_of, detect_in
from LandmarkDetectorLib.correction import Correction, point_lists_of
from LandmarkDetectorLib.job import Job, JobFolder
from LandmarkDetectorLib.results_logic import PathName
from LandmarkDetectorLib.segmented_scan import SegmentedScan
from LandmarkDetectorLib.spaces import place_under

FunctionTable = Literal["function", "wall", "curve"]


class LandmarkAtlasLogic(ScriptedLoadableModuleLogic):
    """Each method uses the model's points with their corrections, and detects them if need be."""

    def __init__(self) -> None:
        super().__init__()
        self._alignment: Alignment | None = None
        self._segmented: SegmentedScan | None = None

    def points_in(self, volume: Any, model: PathName) -> Correction:
        node = point_lists_of(volume).get(str(model))
        correction = correction_of(node) if node else detect_in(volume, str(model))
        correction.take_edits()
        with naming(volume.GetName()):
            require_anatomy(correction.result)
        return correction

    def register(
        self,
        fixed: Any,
        moving: Any,
        model: PathName = "",
        kind: Kind = "rigid",
        *,
        fixed_points: Any = None,
        moving_points: Any = None,
    ) -> Any:
        """The transform node that now holds the moving scan. It follows later corrections."""
        if fixed is None or moving is None:
            raise LandmarkError("Choose both scans first.")
        ours, theirs = (
            Marked(volume, points or self.points_in(volume, model).node)
            for volume, points in ((fixed, fixed_points), (moving, moving_points))
        )
        self.end_registration()
        self._alignment = Alignment(ours, theirs, kind)
        return self._alignment.node

    @property
    def alignment(self) -> Alignment | None:
        """The last registration, while its transform still holds the moving scan."""
        return self._alignment if self._alignment and self._alignment.is_live else None

    def current_alignment(self) -> Alignment:
        if not (alignment := self.alignment):
            raise LandmarkError("The moving scan has left its transform; register it again.")
        alignment.update()
        return alignment

    def end_registration(self) -> None:
        """The transform stays as it is."""
        if self._alignment:
            self._alignment.close()
        self._alignment = None

    def start_refining(self) -> Job:
        """Refine the last registration by intensity. That holds until the next correction."""
        alignment = self.current_alignment()
        scan_nodes.require_voxels("Refining", alignment.fixed.volume, alignment.moving.volume)
        folder = JobFolder()
        registration, output = alignment.registration, folder.path / "refined.h5"
        sides = (alignment.fixed, alignment.moving)
        scans, points = zip(*(folder.add(own.volume, own.landmarks) for own in sides), strict=True)

        def finish(_summary: dict[str, Any]) -> Any:
            if self.alignment is not alignment or alignment.registration is not registration:
                raise LandmarkError("The registration changed meanwhile; refine it again.")
            alignment.take_refined(output)
            return alignment.node

        arguments = {"scans": scans, "points": points, "kind": alignment.kind, "output": output}
        return Job(jobs.refine_registration, finish, folder, **arguments)

    def show_cardiac_planes(self, volume: Any, model: PathName) -> None:
        scan_nodes.require_voxels("Showing cardiac planes", volume)
        correction = self.points_in(volume, model)
        views.show_heart(volume, Heart.of(correction.space.from_own(correction.landmarks)))

    def turn_to_mean_pose(self, volume: Any, model: PathName, *lists: Any) -> Any:
        """The transform node that now holds the scan, and any further point lists."""
        correction = self.points_in(volume, model)
        node = slicer.mrmlScene.AddNewNodeByClass(
            "vtkMRMLLinearTransformNode", f"{volume.GetName()} to mean pose"
        )
        scan_nodes.set_from_parent(node, mean_pose_to_lps(correction.result))
        markups.set_status(node, status_of(correction.landmarks))
        place_under(volume, node, *lists)
        return node

    def measure(self, volume: Any, model: PathName) -> tuple[Reading, ...]:
        """The model's measurements, which are also drawn as lines and angles."""
        return measuring.measure_and_draw(self.points_in(volume, model))

    def measure_frames(self, volume: Any, model: PathName) -> list[tuple[Reading, ...]]:
        correction = self.points_in(volume, model)
        measurements, space = correction.model.measurements, correction.space
        return [measure(measurements, space.from_own(frame)) for frame in correction.frames]

    def segment(
        self,
        volume: Any,
        model: PathName,
        atlases: PathName | None = None,
        fusion: Fusion = FUSIONS[0],
    ) -> Any:
        """The segmentation node.

        Atlases give a new one, of the frame shown. Without them the model's network does every
        frame, and a later run replaces only the frames that nobody has edited.
        """
        return self.start_segmenting(volume, model, atlases, fusion).wait()

    def start_segmenting(
        self,
        volume: Any,
        model: PathName,
        atlases: PathName | None = None,
        fusion: Fusion = FUSIONS[0],
    ) -> Job:
        scan_nodes.require_voxels("Segmenting", scan_nodes.required(volume))
        if atlases is None:
            return segmenting.start(volume, str(model), self.segmented)
        correction, folder = self.points_in(volume, model), JobFolder()
        scan, points = folder.add(volume, correction.space.from_own(correction.landmarks))
        output = folder.path / f"segmentation{SUFFIX}"
        frame = f" frame {correction.frame}" * (len(correction.frames) > 1)

        def finish(summary: dict[str, Any]) -> Any:
            name = f"{volume.GetName()}{frame} segmentation"
            node = segments.load_segmentation(output, name, volume)
            segments.keep_volumes(node, summary["volumes_ml"])
            return node

        return Job(
            jobs.segment_scan,
            finish,
            folder,
            model=model,
            scan=scan,
            points=points,
            atlases=atlases,
            fusion=fusion,
            output=output,
        )

    def volumes_ml(self, segmentation: Any) -> dict[str, float | None]:
        """By segment, in the frame shown, for a node that `segment` gave. Edits count."""
        if not segmented_frame.is_recorded(segmentation):
            return segments.volumes_of(segmentation)
        own = self.segmented(segmentation)
        volumes_ml = own.frames[own.shown].volumes_ml
        return {name: ml.value if ml else None for name, ml in volumes_ml.items()}

    def segmented(self, segmentation: Any) -> SegmentedScan:
        """The frames of a node from the network. Those of the last one need no second reading."""
        last = self._segmented
        if not (last and last.node is segmentation and segmentation.GetScene()):
            self._segmented = last = SegmentedScan(segmentation)
        return last

    def edited_frames(self, segmentation: Any) -> list[int]:
        return self.segmented(segmentation).edited

    def cardiac_function(self, segmentation: Any) -> CardiacFunction:
        own = self.segmented(segmentation)
        if not own.volume or not (function := own.function):
            raise LandmarkError("Cardiac function needs a cine of a heart.")
        return function

    def wall_thickness(self, segmentation: Any) -> tuple[WallSegment, ...]:
        return self.segmented(segmentation).wall(self.cardiac_function(segmentation))

    def set_phase(self, segmentation: Any, phase: str, frame: int) -> None:
        self.segmented(segmentation).set_phase(phase, frame)

    def volume_curve(self, segmentation: Any) -> Any:
        """The segmentation's chart node, brought up to date."""
        return volume_curve.draw(self.segmented(segmentation), self.cardiac_function(segmentation))

    def export_function(
        self,
        segmentation: Any,
        path: PathName,
        table: FunctionTable = "function",
        body_surface_m2: float | None = None,
    ) -> None:
        """As CSV, with the columns that the `segment` command writes."""
        own, function = self.segmented(segmentation), self.cardiac_function(segmentation)
        case, path = own.volume.GetName(), Path(path)
        if table == "function":
            rows = [tables.function_row(case, function, body_surface_m2)]
            save_table(path, tables.FUNCTION_COLUMNS, rows)
        elif table == "wall":
            rows = tables.wall_rows(case, function, own.wall(function))
            save_table(path, tables.WALL_COLUMNS, rows)
        elif table == "curve":
            save_table(path, tables.CURVE_COLUMNS, tables.curve_rows(case, function, own.times_ms))
        else:
            raise LandmarkError(f"A table is one of {', '.join(get_args(FunctionTable))}.")

    def divide_myocardium(
        self, volume: Any, model: PathName, segmentation: Any, segment_id: str
    ) -> Any:
        """A new segmentation node with the AHA segments."""
        scan_nodes.require_voxels("Dividing the myocardium", volume)
        correction = self.points_in(volume, model)
        landmarks = correction.space.from_own(correction.landmarks)
        return segments.add_aha_segments(segmentation, segment_id, volume, landmarks)
