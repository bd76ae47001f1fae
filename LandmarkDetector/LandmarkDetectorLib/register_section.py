"""The part of the Landmark Atlas panel that registers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import slicer
from slicer.i18n import tr as _

from landmark_detector import LandmarkError
from landmark_detector.background import jobs
from landmark_detector.registration.points import KINDS
from LandmarkDetectorLib import hand_off, views
from LandmarkDetectorLib.alignment import Alignment, Marked
from LandmarkDetectorLib.atlas_base import AtlasBase
from LandmarkDetectorLib.panel import fill_choices, fill_table, status_name


class RegisterSection:
    def __init__(self, panel: AtlasBase) -> None:
        self.panel, self.ui = panel, panel.ui
        self.alignment: Alignment | None = None
        ui = self.ui
        for selector in (ui.movingSelector, ui.fixedPointsSelector, ui.movingPointsSelector):
            selector.setMRMLScene(slicer.mrmlScene)
        titles = (
            _("Rigid"),
            _("Similarity"),
            _("Similarity, a scale per axis"),
            _("Affine"),
            _("Thin plate"),
        )
        fill_choices(ui.kindBox, list(zip(titles, KINDS, strict=True)))
        for scans, lists in (
            (ui.scanSelector, ui.fixedPointsSelector),
            (ui.movingSelector, ui.movingPointsSelector),
        ):
            panel.on(scans, "currentNodeChanged(vtkMRMLNode*)", partial(lists.setCurrentNode, None))
        panel.on(ui.loadMovingButton, "clicked()", partial(panel.ask_for_scan, ui.movingSelector))
        panel.on(ui.registerButton, "clicked()", self._register)
        panel.on(ui.blendSlider, "valueChanged(int)", self._blend)
        for button, action in (
            (ui.refineButton, self._refine),
            (ui.fiducialButton, hand_off.to_fiducial_registration),
            (ui.generalButton, hand_off.to_general_registration),
            (ui.elastixButton, hand_off.to_elastix),
        ):
            panel.on(button, "clicked()", partial(self._with_alignment, action))
        panel.on_scene(slicer.mrmlScene.NodeRemovedEvent, self._drop_if_gone)
        ui.residualsFrame.visible = False

    def close(self) -> None:
        if self.alignment:
            self.alignment.close()
        self.alignment, self.ui.residualsFrame.visible = None, False

    def _drop_if_gone(self) -> None:
        if self.alignment and not self.alignment.is_live:
            self.close()

    def _marked(self, scans: Any, lists: Any) -> Marked:
        if (volume := scans.currentNode()) is None:
            raise LandmarkError(_("Choose both scans first."))
        return Marked(volume, lists.currentNode() or self.panel.points_in(volume).node)

    def _register(self) -> None:
        ui = self.ui
        fixed = self._marked(ui.scanSelector, ui.fixedPointsSelector)
        moving = self._marked(ui.movingSelector, ui.movingPointsSelector)
        self.close()
        self.alignment = Alignment(fixed, moving, KINDS[ui.kindBox.currentIndex])
        self.alignment.on_change = partial(self.panel.attempt, self._refresh)
        self.alignment.overlay()
        self._blend()
        self._refresh()

    def _blend(self) -> None:
        for layer in views.layers():
            layer.SetForegroundOpacity(self.ui.blendSlider.value / 100)

    def _with_alignment(self, action: Callable[[Alignment], None]) -> None:
        self._drop_if_gone()
        if not self.alignment:
            raise LandmarkError(_("The moving scan has left its transform; click Register."))
        self.alignment.update()
        action(self.alignment)

    def _refine(self, alignment: Alignment) -> None:
        registration, folder = alignment.registration, self.panel.new_job_folder()
        scans, points = zip(
            *(
                folder.add(side.volume, side.landmarks)
                for side in (alignment.fixed, alignment.moving)
            ),
            strict=True,
        )
        output = folder.path / "refined.h5"

        def finish(_summary: dict[str, Any]) -> None:
            is_current = self.alignment is alignment and alignment.is_live
            if not is_current or alignment.registration is not registration:
                raise LandmarkError(_("The registration changed meanwhile; refine it again."))
            alignment.take_refined(output)
            done = _("Refined by intensity. The residuals are those before it.")
            self.panel.say(" ".join([done, *registration.messages]))

        self.panel.run(
            jobs.refine_registration,
            finish,
            scans=scans,
            points=points,
            kind=alignment.kind,
            output=output,
        )
        self._refresh()

    def _refresh(self) -> None:
        if (alignment := self.alignment) is None:
            return
        registration = alignment.registration
        roles = {"used": "", "outlier": _("outlier, left out"), "unpaired": _("in one scan only")}
        rows = [
            (
                own.label,
                "" if own.distance_mm is None else f"{own.distance_mm:.2f} mm",
                roles[own.role],
            )
            for own in sorted(registration.residuals, key=lambda own: -(own.distance_mm or -1))
        ]
        fill_table(self.ui.residualTable, rows)
        self.ui.residualsFrame.visible = True
        summary = _("The points lie {rms:.2f} mm apart (RMS).").format(rms=registration.rms_mm)
        status = _("Status: {status}.").format(status=status_name(registration.status))
        text = " ".join([summary, status, *registration.messages])
        self.panel.say(alignment.problem or text, is_error=bool(alignment.problem))
