"""The part of the Landmark Atlas panel that registers."""

from collections.abc import Callable
from functools import partial

import slicer
from slicer.i18n import tr as _

from landmark_detector.registration.points import KINDS
from LandmarkDetectorLib import hand_off, layers, views
from LandmarkDetectorLib.alignment import Alignment
from LandmarkDetectorLib.atlas_logic import LandmarkAtlasLogic
from LandmarkDetectorLib.panel import Panel, fill_choices, fill_table, status_name
from LandmarkDetectorLib.patient import current
from LandmarkDetectorLib.running import StartJob

_REMARK_MS = 20_000


class RegisterSection:
    def __init__(self, panel: Panel, logic: LandmarkAtlasLogic, start: StartJob) -> None:
        self.panel, self.ui, self.logic, self._start = panel, panel.ui, logic, start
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
        panel.on(
            ui.movingSelector,
            "currentNodeChanged(vtkMRMLNode*)",
            partial(ui.movingPointsSelector.setCurrentNode, None),
        )
        panel.on(ui.loadMovingButton, "clicked()", partial(panel.ask_for_scan, ui.movingSelector))
        panel.on(ui.registerButton, "clicked()", self._register)
        panel.on(ui.blendSlider, "valueChanged(int)", self._blend)
        panel.on(ui.refineButton, "clicked()", self._refine)
        for button, action in (
            (ui.fiducialButton, hand_off.to_fiducial_registration),
            (ui.generalButton, hand_off.to_general_registration),
            (ui.elastixButton, hand_off.to_elastix),
        ):
            panel.on(button, "clicked()", partial(self._hand_off, action))
        panel.on_scene(slicer.mrmlScene.NodeRemovedEvent, self._hide_if_gone)

    @property
    def _shown(self) -> Alignment | None:
        """A registration is shown with its fixed scan only."""
        alignment = self.logic.alignment
        return alignment if alignment and alignment.fixed.volume is current.node else None

    def take_up_scan(self) -> None:
        self.ui.fixedPointsSelector.setCurrentNode(None)
        self._overlay()

    def _hide_if_gone(self) -> None:
        if not self._shown:
            self.ui.residualsFrame.visible = False

    def _register(self) -> None:
        ui, fixed_scan = self.ui, self.panel.scan()
        moving = self.panel.with_pixel_size(ui.movingSelector.currentNode())
        try:
            with slicer.util.WaitCursor():
                self.logic.register(
                    fixed_scan,
                    moving,
                    self.panel.model_name,
                    KINDS[ui.kindBox.currentIndex],
                    fixed_points=ui.fixedPointsSelector.currentNode(),
                    moving_points=ui.movingPointsSelector.currentNode(),
                )
        finally:
            self._hide_if_gone()
        alignment = self.logic.current_alignment()
        fixed, used = alignment.fixed, alignment.registration.knots[0]
        views.show_volume(fixed.volume, [fixed.space.to_world_ras(place) for place in used])
        self.panel.mark(fixed.points)
        self._overlay()

    def _overlay(self) -> None:
        if alignment := self._shown:
            alignment.on_change = partial(self.panel.attempt, self._refresh)
            alignment.overlay()
            self._blend()
        self._refresh()

    def _blend(self) -> None:
        if self._shown and layers.is_overlaid(moving := self._shown.moving.volume):
            layers.blend(moving, self.ui.blendSlider.value / 100)

    def _hand_off(self, action: Callable[[Alignment], str | None]) -> None:
        self._hide_if_gone()
        if remark := action(self.logic.current_alignment()):
            self.panel.say(remark)
            slicer.util.showStatusMessage(remark, _REMARK_MS)

    def _refine(self) -> None:
        self._hide_if_gone()
        self._start(self.logic.start_refining)
        self._refresh()

    def _refresh(self) -> None:
        self._hide_if_gone()
        if (alignment := self._shown) is None:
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
