"""A cine's landmarks in the scene. They play with it, and each frame is corrected by itself."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from landmark_detector import CineResult, LandmarkError, Result, detect_cine
from landmark_detector.core.scan import Frames
from LandmarkDetectorLib import curves, markups, scan_nodes, sequences
from LandmarkDetectorLib.correction import (
    Basis,
    Correction,
    Landmarks,
    Steps,
    detected_lists_of,
    new_node,
)
from LandmarkDetectorLib.model_shelf import model_named
from LandmarkDetectorLib.spaces import PatientSpace

_PHASES = "LandmarkDetector.Phases"


class CineCorrection(Correction):
    def __init__(self, node: Any, results: Sequence[Result] = ()) -> None:
        self.browser = sequences.browser_of(node)
        self._by_frame: dict[int, Steps] = {}
        self._results = list(results)
        super().__init__(node)
        self._results_basis: Basis | None = self._basis if results else None
        self._frame_told = self.frame
        # After Slicer's own observer, which brings the new frame into the nodes.
        tag = self.browser.AddObserver("ModifiedEvent", self._on_browsed, -1.0)
        self._observers.append((self.browser, tag))

    @property
    def frame(self) -> int:
        return max(int(self.browser.GetSelectedItemNumber()), 0)

    @property
    def phases(self) -> dict[str, int]:
        return dict(
            json.loads(self.browser.GetSequenceNode(self.node).GetAttribute(_PHASES) or "{}")
        )

    @property
    def is_in_scene(self) -> bool:
        return super().is_in_scene and all(map(sequences.browser_of, (self.node, self.volume)))

    @property
    def frames(self) -> list[Landmarks]:
        return [self._steps_of(number).current for number in range(self.browser.GetNumberOfItems())]

    def detect_again(self) -> None:
        self._require_room_for_model()
        self.take_edits()
        cine, before = _detect(self.volume, self.model_name), self.frames
        self._results, self._results_basis, self._by_frame = list(cine.frames), self._basis, {}
        self.browser.GetSequenceNode(self.node).SetAttribute(_PHASES, json.dumps(cine.phases))
        self._was_detected_again = True
        self._record_frames(
            [
                self._updated(old, self.model.correct(result, self._pins(old)))
                for result, old in zip(cine.frames, before, strict=True)
            ]
        )

    @property
    def _steps(self) -> Steps:
        return self._steps_of(self.frame)

    def _steps_of(self, number: int) -> Steps:
        if number not in self._by_frame:
            result = self._results[number] if self._results else None
            stored = self._in(sequences.frames_of(self.node)[number])
            self._by_frame[number] = Steps(
                [stored], self._stamp(number), result, self._results_basis
            )
        return self._by_frame[number]

    def _stamp(self, number: int | None = None) -> int:
        frame = sequences.frames_of(self.volume)[self.frame if number is None else number]
        return scan_nodes.voxel_checksum(frame)

    def _detected(self, landmarks: Landmarks) -> Result:
        if self._results_basis != self._basis:
            self._results = list(_detect(self.volume, self.model_name).frames)
            self._results_basis = self._basis
        return self.model.correct(self._results[self.frame], self._pins(landmarks))

    def _record_frames(self, frames: Sequence[Landmarks]) -> None:
        for number, node in enumerate(sequences.frames_of(self.node)):
            self._steps_of(number).record(frames[number])
            if number != self.frame:
                markups.write_landmarks(node, None, frames[number])
        self._show()

    def _on_browsed(self, *_event: object) -> None:
        if self.is_in_scene and self.frame != self._frame_told:
            self._frame_told = self.frame
            self._tell()

    def _follow_volume(self, *_event: object) -> None:
        if self.is_in_scene:
            self.node.SetAndObserveTransformNodeID(self.volume.GetTransformNodeID())


def _detect(volume: Any, model_name: str) -> CineResult:
    scans = tuple(map(PatientSpace(volume).scan, sequences.frames_of(volume)))
    times = sequences.times_ms(sequences.browser_of(volume))
    return detect_cine(model_named(model_name), Frames(scans, times))


def detect_in(volume: Any, model_name: str) -> Correction:
    """Into a new markups node; in every frame, if the volume shows a cine."""
    if not sequences.browser_of(scan_nodes.required(volume)):
        return Correction.detect(volume, model_name)
    cine = _detect(volume, model_name)
    frames = [PatientSpace(volume).to_own(frame.landmarks) for frame in cine.frames]
    node = node_with(volume, model_name, frames, cine.phases)
    curves.set_semilandmarks(node, cine.frames[0].curves, cine.frames[0].semilandmarks)
    return CineCorrection(node, cine.frames)


def node_with(
    volume: Any, model_name: str, frames: Sequence[Landmarks], phases: Mapping[str, int]
) -> Any:
    node = new_node(volume, model_name, frames[0])
    if browser := sequences.browser_of(volume):
        sequences.play_along(
            node, browser, lambda n: markups.write_landmarks(node, None, frames[n])
        )
        browser.GetSequenceNode(node).SetAttribute(_PHASES, json.dumps(phases))
    return node


def correction_of(node: Any) -> Correction:
    if node in Correction.live:
        return Correction.live[node]
    if node not in detected_lists_of(node.GetNodeReference(markups.VOLUME)):
        raise LandmarkError(f"{node.GetName()} was not detected in a scan of this scene.")
    is_cine = sequences.browser_of(node) and sequences.browser_of(
        node.GetNodeReference(markups.VOLUME)
    )
    return CineCorrection(node) if is_cine else Correction(node)
