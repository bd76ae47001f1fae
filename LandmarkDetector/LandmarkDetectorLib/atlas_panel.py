"""The Landmark Atlas panel."""

from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from landmark_detector.background import jobs
from landmark_detector.core.landmark import status_of
from landmark_detector.heart.aha import is_myocardium
from landmark_detector.heart.planes import Heart
from landmark_detector.registration.mean_pose import mean_pose_to_lps
from landmark_detector.segmentation.fusion import FUSIONS
from landmark_detector.segmentation.label_maps import SUFFIX
from LandmarkDetectorLib import markups, segments, views, volumes
from LandmarkDetectorLib.atlas_base import AtlasBase
from LandmarkDetectorLib.correction import Correction
from LandmarkDetectorLib.measure_section import MeasureSection
from LandmarkDetectorLib.panel import chosen, fill_choices, fill_table, folder_in, status_name
from LandmarkDetectorLib.register_section import RegisterSection

_ATLASES = "LandmarkDetector/Atlases"


class AtlasPanel(AtlasBase):
    def __init__(self, layout: Any) -> None:
        super().__init__(layout)
        ui = self.ui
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
        self.registering.close()
        self.measuring.close()
        super().close()

    def on_model_added(self, name: str) -> None:
        self.offer_models(name)
        self.measuring.forget_model()

    def on_enter(self) -> None:
        self._offer_segments()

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
        markups.set_status(node, status_of(correction.landmarks))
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
        name = f"{volume.GetName()} segmentation"

        def finish(summary: dict[str, Any]) -> None:
            self.ui.segmentationSelector.setCurrentNode(
                segments.load_segmentation(output, name, volume)
            )
            self._offer_segments()
            status = status_name(summary["status"])
            rows = [
                (own, "" if ml is None else f"{ml:.4g} mL", status)
                for own, ml in summary["volumes_ml"]
            ]
            fill_table(self.ui.volumeTable, rows)
            self.ui.volumeTable.visible = True
            self.say(" ".join([_("Segmented."), *summary["messages"], *summary["warnings"][:3]]))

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
