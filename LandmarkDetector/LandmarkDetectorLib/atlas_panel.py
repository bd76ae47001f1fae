"""The Landmark Atlas panel."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from landmark_detector import LandmarkError, Model
from landmark_detector.background import jobs
from landmark_detector.background.worker import WorkerState
from landmark_detector.core.errors import naming
from landmark_detector.core.landmark import doubts_of
from landmark_detector.detection.result import require_anatomy
from landmark_detector.heart.aha import is_myocardium
from landmark_detector.heart.planes import Heart
from landmark_detector.registration.mean_pose import mean_pose_to_lps
from landmark_detector.segmentation.fusion import FUSIONS
from landmark_detector.segmentation.label_maps import SUFFIX
from LandmarkDetectorLib import markups, model_shelf, segments, views, volumes
from LandmarkDetectorLib.cine_correction import correction_of, detect_in
from LandmarkDetectorLib.correction import Correction, point_lists_of
from LandmarkDetectorLib.measure_section import MeasureSection
from LandmarkDetectorLib.panel import Panel, chosen, fill_choices, fill_table, folder_in
from LandmarkDetectorLib.register_section import RegisterSection
from LandmarkDetectorLib.running import JobFolder, RunningJob

_ATLASES = "LandmarkDetector/Atlases"


class AtlasPanel(Panel):
    def __init__(self, layout: Any) -> None:
        super().__init__(layout, "LandmarkAtlas.ui")
        ui = self.ui
        self.offer_models()
        self.job = RunningJob(self, self._on_job)
        self._job_folder: JobFolder | None = None
        self._finish: Callable[[dict[str, Any]], None] = lambda summary: None
        self.registering, self.measuring = RegisterSection(self), MeasureSection(self)
        ui.segmentationSelector.setMRMLScene(slicer.mrmlScene)
        titles = (_("Patches"), _("Locally weighted vote"), _("Majority vote"))
        fill_choices(ui.fusionBox, list(zip(titles, FUSIONS, strict=True)))
        ui.atlasesEdit.text = qt.QSettings().value(_ATLASES, "")
        ui.volumeTable.visible = False
        self.on(ui.planesButton, "clicked()", self._set_planes)
        self.on(ui.meanPoseButton, "clicked()", self._turn_to_mean_pose)
        self.on(ui.segmentationSelector, "currentNodeChanged(vtkMRMLNode*)", self._offer_segments)
        self.on(ui.ahaButton, "clicked()", self._divide_myocardium)
        self.on(ui.atlasesButton, "clicked()", self._choose_atlases)
        self.on(ui.segmentButton, "clicked()", self._segment)
        self.on_scene(slicer.mrmlScene.NodeRemovedEvent, Correction.close_removed)
        self._offer_segments()

    def close(self) -> None:
        self.job.cancel()
        self.registering.close()
        self.measuring.close()
        super().close()

    def on_model_added(self, name: str) -> None:
        self.offer_models(name)
        self.measuring.forget_model()

    def on_enter(self) -> None:
        self._offer_segments()

    @property
    def model(self) -> Model:
        return model_shelf.model_named(chosen(self.ui.modelBox))

    def points_in(self, volume: Any) -> Correction:
        """The chosen model's points, with their corrections. They are detected if need be."""
        name = chosen(self.ui.modelBox)
        with slicer.util.WaitCursor():
            node = point_lists_of(volume).get(name)
            correction = correction_of(node) if node else detect_in(volume, name)
            correction.take_edits()
            with naming(volume.GetName()):
                require_anatomy(correction.result)
        self.say(" ".join([*correction.messages, *doubts_of(correction.landmarks)]))
        return correction

    def new_job_folder(self) -> JobFolder:
        if self.job.is_running:
            raise LandmarkError(_("Wait for the work that is running, or cancel it."))
        self._job_folder = JobFolder()
        return self._job_folder

    def run(
        self,
        job: Callable[..., dict[str, Any]],
        finish: Callable[[dict[str, Any]], None],
        **arguments: object,
    ) -> None:
        self._finish = finish
        self.job.start(job, **arguments)

    def _on_job(self, state: WorkerState) -> None:
        self.ui.segmentButton.enabled = self.ui.refineButton.enabled = not state.running
        if state.running:
            return
        try:
            if state.summary is None:
                self.say(state.error or _("Cancelled."), is_error=bool(state.error))
            else:
                self._finish(state.summary | {"warnings": state.warnings})
        finally:
            if self._job_folder:
                self._job_folder.remove()

    def _set_planes(self) -> None:
        correction = self.points_in(self.ui.scanSelector.currentNode())
        views.show_heart(correction.volume, Heart.of(correction.landmarks))

    def _turn_to_mean_pose(self) -> None:
        correction = self.points_in(self.ui.scanSelector.currentNode())
        volume, to_lps = correction.volume, mean_pose_to_lps(correction.result)
        node = slicer.mrmlScene.AddNewNodeByClass(
            "vtkMRMLLinearTransformNode", f"{volume.GetName()} to mean pose"
        )
        volumes.set_from_parent(node, to_lps)
        own = self.ui.fixedPointsSelector.currentNode()
        markups.put_under(volume, node, *([own] if own else []))
        views.show_upright(volume, markups.world_points(volume, correction.landmarks))

    def _offer_segments(self) -> None:
        names = segments.segment_names(self.ui.segmentationSelector.currentNode())
        wall = next((key for key, name in names.items() if is_myocardium(name)), "")
        selected = chosen(self.ui.segmentBox)
        fill_choices(
            self.ui.segmentBox, [(name, key) for key, name in names.items()], wall or selected
        )

    def _divide_myocardium(self) -> None:
        correction, source = (
            self.points_in(self.ui.scanSelector.currentNode()),
            self.ui.segmentationSelector.currentNode(),
        )
        segments.add_aha_segments(
            source, chosen(self.ui.segmentBox), correction.volume, correction.landmarks
        )
        source.SetDisplayVisibility(False)

    def _choose_atlases(self) -> None:
        if name := qt.QFileDialog.getExistingDirectory(
            self.widget, _("A data set with label maps")
        ):
            self.ui.atlasesEdit.text = name

    def _segment(self) -> None:
        atlases = folder_in(self.ui.atlasesEdit, _("Choose the atlases' folder first."))
        qt.QSettings().setValue(_ATLASES, str(atlases))
        correction, folder = (
            self.points_in(self.ui.scanSelector.currentNode()),
            self.new_job_folder(),
        )
        volume, output = correction.volume, folder.path / f"segmentation{SUFFIX}"
        scan, points = folder.add(volume, correction.landmarks)
        name, doubts = f"{volume.GetName()} segmentation", doubts_of(correction.landmarks)

        def finish(summary: dict[str, Any]) -> None:
            self.ui.segmentationSelector.setCurrentNode(
                segments.load_segmentation(output, name, volume)
            )
            self._offer_segments()
            fill_table(
                self.ui.volumeTable, [(own, f"{ml:.4g} mL") for own, ml in summary["volumes_ml"]]
            )
            self.ui.volumeTable.visible = True
            self.say(" ".join([_("Segmented."), *doubts, *summary["warnings"][:3]]))

        self.run(
            jobs.segment_scan,
            finish,
            model=correction.model_name,
            scan=scan,
            points=points,
            atlases=atlases,
            fusion=chosen(self.ui.fusionBox),
            output=output,
        )
