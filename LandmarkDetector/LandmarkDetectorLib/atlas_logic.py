"""What Landmark Atlas does, for its panel and for scripts. It needs no window."""

from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from landmark_detector import LandmarkError, measure
from landmark_detector.background import jobs
from landmark_detector.core.errors import naming
from landmark_detector.core.landmark import status_of
from landmark_detector.core.measurements import Reading
from landmark_detector.detection.result import require_anatomy
from landmark_detector.heart.planes import Heart
from landmark_detector.registration.mean_pose import mean_pose_to_lps
from landmark_detector.registration.points import Kind
from landmark_detector.segmentation.fusion import FUSIONS, Fusion
from landmark_detector.segmentation.label_maps import SUFFIX
from LandmarkDetectorLib import markups, measuring, scan_nodes, segments, views
from LandmarkDetectorLib.alignment import Alignment, Marked
from LandmarkDetectorLib.cine_correction import correction_of, detect_in
from LandmarkDetectorLib.correction import Correction, point_lists_of
from LandmarkDetectorLib.job import Job, JobFolder
from LandmarkDetectorLib.results_logic import PathName
from LandmarkDetectorLib.spaces import place_under


class LandmarkAtlasLogic(ScriptedLoadableModuleLogic):
    """Each method uses the model's points with their corrections, and detects them if need be."""

    def __init__(self) -> None:
        super().__init__()
        self._alignment: Alignment | None = None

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
        self, volume: Any, model: PathName, atlases: PathName, fusion: Fusion = FUSIONS[0]
    ) -> Any:
        """A new segmentation node."""
        return self.start_segmenting(volume, model, atlases, fusion).wait()

    def start_segmenting(
        self, volume: Any, model: PathName, atlases: PathName, fusion: Fusion = FUSIONS[0]
    ) -> Job:
        scan_nodes.require_voxels("Segmenting", volume)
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
        """By segment, for a node that `segment` gave."""
        return segments.volumes_of(segmentation)

    def divide_myocardium(
        self, volume: Any, model: PathName, segmentation: Any, segment_id: str
    ) -> Any:
        """A new segmentation node with the AHA segments."""
        scan_nodes.require_voxels("Dividing the myocardium", volume)
        correction = self.points_in(volume, model)
        landmarks = correction.space.from_own(correction.landmarks)
        return segments.add_aha_segments(segmentation, segment_id, volume, landmarks)
