"""The network's segmentation of a volume or a cine in the scene, and the numbers that it gives.

All of its state is in the nodes, so a saved scene needs nothing else.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import slicer

from landmark_detector import Landmark, LandmarkError
from landmark_detector.heart.beat import END_DIASTOLE, END_SYSTOLE, PHASES
from landmark_detector.heart.function import CardiacFunction, cine_function
from landmark_detector.heart.tissues import has_ventricle
from landmark_detector.heart.wall import WallSegment, wall_segments
from LandmarkDetectorLib import layers, markups, scan_nodes, segmented_frame, sequences
from LandmarkDetectorLib.cine_correction import correction_of
from LandmarkDetectorLib.correction import Correction, point_lists_of
from LandmarkDetectorLib.segmented_frame import SegmentedFrame
from LandmarkDetectorLib.spaces import PatientSpace

_STATE = "LandmarkDetector.Segmentation"


class SegmentedScan:
    def __init__(self, node: Any) -> None:
        if not (segmented_frame.is_recorded(node) and node.GetScene()):
            raise LandmarkError("Choose a segmentation that a model's network has made.")
        self.node = node
        self._read: dict[int, tuple[object, SegmentedFrame]] = {}

    @classmethod
    def create(cls, volume: Any, frames: Sequence[Any]) -> "SegmentedScan":
        """From a recorded node for each frame, which are in patient space and in no scene."""
        scene, browser = slicer.mrmlScene, sequences.browser_of(volume)
        name = scene.GenerateUniqueName(f"{volume.GetName()} segmentation")
        node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
        if browser:
            sequences.play_along(node, browser, lambda n: node.CopyContent(frames[n], False))
        else:
            _fill(node, frames[0])
        node.CreateDefaultDisplayNodes()
        # Contours that hide the blood and the muscle could not be checked.
        node.GetDisplayNode().SetOpacity2DFill(0.15)
        markups.set_owner(node, volume)
        PatientSpace(volume).hold(node)
        layers.hide_unless_shown(node)
        return cls(node)

    @property
    def volume(self) -> Any:
        return self.node.GetNodeReference(markups.VOLUME)

    @property
    def browser(self) -> Any:
        return sequences.browser_of(self.node)

    @property
    def shown(self) -> int:
        """The number of the frame in the views."""
        return max(int(browser.GetSelectedItemNumber()), 0) if (browser := self.browser) else 0

    @property
    def times_ms(self) -> tuple[float, ...] | None:
        return sequences.times_ms(browser) if (browser := self.browser) else None

    @property
    def model_name(self) -> str:
        return str(self._state.get("model", ""))

    @property
    def phases(self) -> dict[str, int]:
        return dict(self._state.get("phases", {}))

    @property
    def points(self) -> Correction | None:
        node = point_lists_of(self.volume).get(self.model_name)
        return correction_of(node) if node else None

    @property
    def stamp(self) -> tuple[object, ...]:
        """Changes when the numbers or the notes may, but not as the cine plays."""
        points = self.points
        frames = [segmented_frame.stamp(node) for node in self._nodes]
        return frames, self._state, points and points.frames, self.fits_scan

    @property
    def frames(self) -> list[SegmentedFrame]:
        for number, node in enumerate(nodes := self._nodes):
            stamp = segmented_frame.stamp(node)
            if number not in self._read or self._read[number][0] != stamp:
                self._read[number] = stamp, SegmentedFrame.of(node)
        return [self._read[number][1] for number in range(len(nodes))]

    @property
    def edited(self) -> list[int]:
        return [number for number, frame in enumerate(self.frames) if frame.is_edited]

    @property
    def behind_points(self) -> list[int]:
        """The unedited frames whose points have been corrected since they were segmented."""
        if not (points := self.points) or not self.fits_scan:
            return []
        return [
            number
            for number, (node, frame, own) in enumerate(
                zip(self._nodes, self.frames, points.frames, strict=False)
            )
            if not frame.is_edited
            and not segmented_frame.has_same_pins(node, points.space.from_own(own))
        ]

    @property
    def fits_scan(self) -> bool:
        """Whether the scan still has the frames and the grid that were segmented."""
        if not (volume := self.volume) or sequences.browser_of(volume) is not self.browser:
            return False
        is_whole = not self.browser or all(sequences.frames_of(self.node))
        return is_whole and segmented_frame.was_made_on(self.node, PatientSpace(volume).grid)

    @property
    def function(self) -> CardiacFunction | None:
        """None unless it is a cine of a heart."""
        frames = [frame.segmentation for frame in self.frames]
        if len(frames) < 2 or not (self.phases or any(has_ventricle(f.names) for f in frames)):
            return None
        phases = {phase: number for phase, number in self.phases.items() if number < len(frames)}
        return cine_function(frames, beats=len(phases) == 2, phases=phases, edited=self.edited)

    def wall(self, function: CardiacFunction) -> tuple[WallSegment, ...]:
        """The segments lie as the points now say."""
        if not function.phases:
            return ()
        frames = self.frames
        full, empty = function.phases[END_DIASTOLE], function.phases[END_SYSTOLE]
        return wall_segments(
            frames[full].segmentation,
            self._landmarks(full),
            frames[empty].segmentation,
            self._landmarks(empty),
        )

    def set_phase(self, phase: str, frame: int) -> None:
        """A person's choice, which later runs keep."""
        if phase not in PHASES:
            raise LandmarkError(f"A phase is one of {', '.join(PHASES)}.")
        if not self.phases:
            raise LandmarkError("No beat was found in this scan, so it has no phases.")
        phases = self.phases | {PHASES[phase]: int(frame)}
        if frame not in range(len(self._nodes)) or len(set(phases.values())) < len(phases):
            raise LandmarkError("End-diastole and end-systole must be two frames of the cine.")
        self._keep(phases=phases, is_chosen=True)

    def renew(self, frames: Sequence[Any]) -> list[int]:
        """Replace the frames that nobody has edited. Returns the numbers of the others."""
        kept = self.edited
        for number, node in enumerate(frames):
            if number in kept:
                continue
            if self.browser:
                sequences.replace_frame(self.node, number, node)
            else:
                _fill(self.node, node)
        self.follow_volume()
        return kept

    def note_run(self, model_name: str, phases: Mapping[str, int]) -> None:
        """The phases stay once a person has worked on them, or an edit would only move them."""
        if not (self.phases and (self._state.get("is_chosen") or self.edited)):
            self._keep(phases=phases)
        self._keep(model=model_name)

    def follow_volume(self) -> None:
        if self.fits_scan:
            PatientSpace(self.volume).hold(self.node)

    @property
    def _nodes(self) -> list[Any]:
        if not self.browser:
            return [self.node]
        nodes = sequences.frames_of(self.node)
        nodes[self.shown] = self.node
        if not all(nodes):
            raise LandmarkError(f"{self.node.GetName()} lacks frames of its cine; segment again.")
        return nodes

    @property
    def _state(self) -> dict[str, Any]:
        return dict(json.loads(sequences.lasting(self.node).GetAttribute(_STATE) or "{}"))

    def _keep(self, **state: object) -> None:
        sequences.lasting(self.node).SetAttribute(_STATE, json.dumps(self._state | state))

    def _landmarks(self, number: int) -> list[Landmark]:
        """In the node's own frame, whatever transforms it and the scan now lie under."""
        points = self.points
        return [
            replace(
                point,
                position_lps_mm=scan_nodes.from_world_ras(
                    self.node, scan_nodes.to_world_ras(self.volume, at)
                ),
            )
            if (at := point.position_lps_mm)
            else point
            for frame in (points.frames[number : number + 1] if points else ())
            for point in frame
        ]


def _fill(node: Any, frame: Any) -> None:
    """For a single volume, whose name can tell of its status."""
    node.SetName(markups.plain_name(node))
    node.CopyContent(frame, False)
    markups.set_status(node, frame.GetAttribute(markups.STATUS))
