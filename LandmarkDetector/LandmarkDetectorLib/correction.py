"""One scan's landmarks in the scene: detecting, correcting, undoing and exporting them."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import slicer

from landmark_detector import Landmark, LandmarkError, Model, Result
from landmark_detector.core.errors import some_of
from landmark_detector.core.geometry import transform
from landmark_detector.core.landmark import pin_at
from landmark_detector.io.export import export_points
from LandmarkDetectorLib import curves, layers, markups, meshes, scan_nodes
from LandmarkDetectorLib.model_shelf import model_named
from LandmarkDetectorLib.spaces import PatientSpace
from stratified_forest.arrays import Array

_MODEL, _LABELS = "LandmarkDetector.Model", "LandmarkDetector.Labels"
_CHANGED = "The scan has changed since these points were found; click Detect."
_HELD = (
    "These points are not this model's answer, as when it has been retrained or the scan warped, "
    "so they stay where they are. Detect replaces those that are not pinned."
)
# Files keep three digits of a radius, and another processor may round a position differently.
_SAME_RADIUS_SHARE, _SAME_ANSWER_MM = 0.01, 0.01
Landmarks = tuple[Landmark, ...]
Basis = tuple[Model, tuple[int, ...]]
"""What a result rests on beside the voxels: the model, and the stamp of the patient space."""


def detected_lists_of(volume: Any) -> list[Any]:
    return [node for node in markups.point_lists_in(volume) if node.GetAttribute(_MODEL)]


def point_lists_of(volume: Any) -> dict[str, Any]:
    """The markups nodes that were detected in a volume, by the name of their model."""
    nodes = reversed(detected_lists_of(volume))  # The original goes before its copies.
    return {node.GetAttribute(_MODEL): node for node in nodes}


def new_node(volume: Any, model_name: str, landmarks: Landmarks) -> Any:
    node = markups.new_point_list(volume, f"{volume.GetName()} landmarks")
    node.SetAttribute(_MODEL, model_name)
    node.SetAttribute(_LABELS, json.dumps([point.label for point in landmarks]))
    markups.write_landmarks(node, volume, landmarks)
    layers.hide_unless_shown(node)
    return node


@dataclass
class Steps:
    """The undo history of the points in one set of voxels."""

    history: list[Landmarks]
    voxel_stamp: int
    result: Result | None = None
    basis: Basis | None = None
    now: int = 0
    is_answer: dict[Landmarks, bool] = field(default_factory=dict)
    """Of the steps that have been compared with the model's answer, whether each is that."""

    @property
    def current(self) -> Landmarks:
        return self.history[self.now]

    def record(self, landmarks: Landmarks) -> None:
        if landmarks != self.current:
            self.history[self.now + 1 :] = [landmarks]
            self.now += 1


class Correction:
    """Keeps a markups node and a model's result in step. The scene changes only on success.

    Its landmarks are in the volume's own frame, like the node's; results are in patient space.
    Points may outlive the model that found them. Free points follow a correction only if they are
    the present model's answer; otherwise they are held until a person asks to detect again.
    """

    live: ClassVar[dict[Any, "Correction"]] = {}
    """By node. The panels share them, and each keeps its undo history while others are shown."""

    def __init__(self, node: Any, result: Result | None = None) -> None:
        """Take over a node that was detected earlier, perhaps in a scene that has been reopened."""
        self.node, self.volume = node, node.GetNodeReference(markups.VOLUME)
        self.model_name: str = node.GetAttribute(_MODEL)
        self.listeners: dict[object, Callable[[], None]] = {}
        """By owner; each is called after a change."""
        self.on_error: Callable[[LandmarkError], None] = lambda error: None
        self._to_lps = scan_nodes.index_to_lps(self.volume)
        self._parent = self.volume.GetTransformNodeID()
        self._labels = json.loads(node.GetAttribute(_LABELS))
        self._own = Steps([self._in(node)], self._stamp())
        if result:
            found = self.space.to_own(result.landmarks)
            self._own = Steps([found], self._stamp(), result, self._basis, is_answer={found: True})
        self._was_detected_again = False
        self._is_writing = False
        self._observers = [
            (node, node.AddObserver(event, self._on_edited))
            for event in (node.PointEndInteractionEvent, node.PointPositionDefinedEvent)
        ]
        self._observers += [
            (node, node.AddObserver(event, self._on_deleted))
            for event in (node.PointRemovedEvent, node.PointPositionMissingEvent)
        ]
        volume = self.volume
        for event in (
            volume.TransformModifiedEvent,
            volume.MeshModifiedEvent if meshes.is_mesh(volume) else volume.ImageDataModifiedEvent,
            "ModifiedEvent",
        ):
            self._observers.append((volume, volume.AddObserver(event, self._follow_volume)))
        Correction.live[node] = self

    @staticmethod
    def detect(volume: Any, model_name: str) -> "Correction":
        """Into a new markups node."""
        space = PatientSpace(volume)
        result = model_named(model_name).detect(space.scan())
        node = new_node(volume, model_name, space.to_own(result.landmarks))
        curves.set_semilandmarks(node, result.curves, result.semilandmarks)
        return Correction(node, result)

    @staticmethod
    def close_removed() -> None:
        for correction in list(Correction.live.values()):
            if not correction.is_in_scene:
                correction.close()
                if not slicer.mrmlScene.IsBatchProcessing():
                    curves.remove(correction.node)
                    curves.remove(None)

    def close(self) -> None:
        if Correction.live.get(self.node) is self:
            del Correction.live[self.node]
        for node, tag in self._observers:
            node.RemoveObserver(tag)
        self._observers = []

    @property
    def is_in_scene(self) -> bool:
        return self.node.GetScene() is not None and self.volume.GetScene() is not None

    @property
    def landmarks(self) -> Landmarks:
        return self._steps.current

    @property
    def space(self) -> PatientSpace:
        return PatientSpace(self.volume)

    @property
    def frame(self) -> int:
        return 0

    @property
    def frames(self) -> list[Landmarks]:
        return [self.landmarks]

    @property
    def model(self) -> Model:
        return model_named(self.model_name)

    @property
    def is_stale(self) -> bool:
        return self._steps.voxel_stamp != self._stamp()

    @property
    def messages(self) -> tuple[str, ...]:
        if self.is_stale:
            return (_CHANGED,)
        result = self._steps.result
        return (result.messages if result else ()) + (_HELD,) * self._is_known_to_be_held

    @property
    def is_detected_again(self) -> bool:
        """Whether the present model's points have replaced those that the node came with."""
        return self._was_detected_again and not self._is_known_to_be_held

    @property
    def result(self) -> Result:
        """The present model's, detected when first needed. Its points may not be those shown."""
        self._require_fresh()
        steps, model = self._steps, self.model
        if steps.basis != self._basis:
            steps.basis, steps.result, steps.is_answer = self._basis, None, {}
        steps.result = result = steps.result or self._detected(steps.current)
        if steps.current not in steps.is_answer:
            # The free points have not followed pins that were set outside our modules.
            steps.is_answer[steps.current] = self._is_answer(steps.current, result) or any(
                self._is_answer(steps.current, model.correct(result, pins))
                for pins in (self._pins(steps.current), ())
            )
        return result

    def detect_again(self) -> None:
        """Keeps a person's corrections."""
        self._require_room_for_model()
        shown = self._as_shown()
        if self.is_stale:
            # Earlier steps were found in other voxels.
            result = self._detected(shown)
            self._own = Steps([self._updated(shown, result)], self._stamp(), result, self._basis)
            self._to_lps = scan_nodes.index_to_lps(self.volume)
        self._solve(shown, is_detection=True)
        curves.set_semilandmarks(self.node, self.result.curves, self.result.semilandmarks)

    def move(self, places_world_ras: Mapping[str, Sequence[float]]) -> None:
        """As if these points had been dragged there."""
        for label, place in places_world_ras.items():
            pin_at(label, place)
        pins = {
            label: pin_at(label, scan_nodes.from_world_ras(self.volume, place))
            for label, place in places_world_ras.items()
        }
        self._change(tuple(pins), lambda point: self._on_surface(pins[point.label]))

    def accept(self, *labels: str) -> None:
        self._change(labels, _accepted)

    def accept_all(self) -> None:
        """In every frame, and also that the absent points are absent."""
        self._require_fresh()
        self.take_edits()
        self._record_frames([tuple(map(_accepted, landmarks)) for landmarks in self.frames])

    def unpin(self, *labels: str) -> None:
        self._change(labels, lambda point: replace(point, pinned=False))

    def mark_absent(self, *labels: str) -> None:
        self._change(labels, lambda point: Landmark(point.label, "absent", pinned=True))

    def place(self, label: str) -> None:
        """The next click in a view puts this landmark there."""
        self.take_edits()
        markups.start_placing(self.node, label)

    @property
    def can_undo(self) -> bool:
        return self._steps.now > 0

    @property
    def can_redo(self) -> bool:
        return self._steps.now + 1 < len(self._steps.history)

    def undo(self) -> None:
        self.take_edits()
        self._steps.now -= self.can_undo
        self._show()

    def redo(self) -> None:
        self.take_edits()
        self._steps.now += self.can_redo
        self._show()

    def export(self, path: Path) -> None:
        """In world coordinates, as the views show them. A table gets all frames."""
        self._require_fresh()
        self.take_edits()
        own = [
            p for p in markups.read_landmarks(self.node, self.volume) if p.label not in self._labels
        ]
        frames = [markups.in_world(self.volume, (*landmarks, *own)) for landmarks in self.frames]
        lines, semi = curves.curves_of(self.node), curves.semilandmarks_of(self.node)
        export_points(path, self.volume.GetName(), frames, self.frame, lines, semi)

    def pins_by_frame(self) -> list[Landmarks]:
        """In patient space."""
        self._require_fresh()
        self.take_edits()
        return [self._pins(landmarks) for landmarks in self.frames]

    def take_edits(self) -> None:
        """Pin whatever has been moved, placed or deleted in the node, however that was done."""
        shown = self._as_shown()
        if shown == self.landmarks:
            return
        try:
            self._solve(shown)
        except LandmarkError as error:
            # Without the model the others cannot follow, but the person's change is kept.
            self._record(shown)
            self.on_error(error)

    @property
    def _steps(self) -> Steps:
        return self._own

    @property
    def _basis(self) -> Basis:
        return self.model, self.space.stamp

    @property
    def _is_known_to_be_held(self) -> bool:
        return self._steps.is_answer.get(self.landmarks) is False

    def _require_room_for_model(self) -> None:
        if missing := [label for label in self.model.labels if label not in self._labels]:
            raise LandmarkError(
                f"The model has landmarks that {self.node.GetName()} lacks ({some_of(missing)}); "
                "delete that list to detect afresh."
            )

    def _stamp(self) -> int:
        return scan_nodes.voxel_stamp(self.volume)

    def _require_fresh(self) -> None:
        if self.is_stale:
            raise LandmarkError(_CHANGED)

    def _detected(self, landmarks: Landmarks) -> Result:
        return self.model.detect(self.space.scan(), pins=self._pins(landmarks))

    def _in(self, node: Any) -> Landmarks:
        """A landmark that has been deleted counts as marked absent."""
        markups.restore_spelling(node, self._labels)
        volume = self.volume if node is self.node else None
        there = {point.label: point for point in markups.read_landmarks(node, volume)}
        return tuple(
            there.get(label, Landmark(label, "absent", pinned=True)) for label in self._labels
        )

    def _as_shown(self) -> Landmarks:
        return tuple(
            self._on_surface(there) if there.pinned and not _alike(there, known) else known
            for there, known in zip(self._in(self.node), self.landmarks, strict=True)
        )

    def _on_surface(self, point: Landmark) -> Landmark:
        # In the midst of hardening, the mesh has moved and the points have not.
        return point if self.is_stale else scan_nodes.on_surface(self.volume, point)

    def _change(self, labels: tuple[str, ...], change: Callable[[Landmark], Landmark]) -> None:
        if unknown := [label for label in labels if label not in self._labels]:
            raise LandmarkError(f"{self.node.GetName()} has no landmark {unknown[0]!r}.")
        self.take_edits()
        self._solve(
            tuple(change(point) if point.label in labels else point for point in self.landmarks)
        )

    def _pins(self, landmarks: Landmarks) -> Landmarks:
        labels = self.model.labels
        return self.space.from_own(p for p in landmarks if p.pinned and p.label in labels)

    def _updated(self, landmarks: Landmarks, result: Result) -> Landmarks:
        """By label, since a retrained model may order its landmarks anew, or lack some."""
        answers = {point.label: point for point in self.space.to_own(result.landmarks)}
        # A warp's inverse is not exact, so a pin would creep.
        return tuple(p if p.pinned else answers.get(p.label, p) for p in landmarks)

    def _is_answer(self, landmarks: Landmarks, result: Result) -> bool:
        """Whether the free points are the result's."""
        return all(
            own.status == new.status
            and math.dist(own.position_lps_mm or (), new.position_lps_mm or ()) < _SAME_ANSWER_MM
            and math.isclose(own.radius90_mm or 0, new.radius90_mm or 0, rel_tol=_SAME_RADIUS_SHARE)
            for own, new in zip(landmarks, self._updated(landmarks, result), strict=True)
        )

    def _solve(self, wanted: Landmarks, *, is_detection: bool = False) -> None:
        steps = self._steps
        steps.result = result = self.model.correct(self.result, self._pins(wanted))
        solved = self._updated(wanted, result)
        if is_detection or steps.is_answer[steps.current]:
            steps.is_answer[solved] = True
        else:
            # Only a point that has just been unpinned goes to the model.
            solved = tuple(
                new if old.pinned and not own.pinned else own
                for old, own, new in zip(steps.current, wanted, solved, strict=True)
            )
            steps.is_answer[solved] = self._is_answer(solved, result)
        self._was_detected_again |= is_detection
        self._record(solved)

    def _record(self, landmarks: Landmarks) -> None:
        self._steps.record(landmarks)
        self._show()

    def _record_frames(self, frames: Sequence[Landmarks]) -> None:
        self._record(frames[0])

    def _show(self) -> None:
        # A deleted point is not put back, or deleting point after point would never end.
        kept = [
            point
            for point in self.landmarks
            if point.position_lps_mm
            or not point.pinned
            or self.node.GetControlPointIndexByLabel(point.label) >= 0
        ]
        self._is_writing = True
        try:
            markups.write_landmarks(self.node, self.volume, kept)
        finally:
            self._is_writing = False
        self._tell()

    def _tell(self) -> None:
        curves.draw(self.node)
        for listener in list(self.listeners.values()):
            listener()

    def _on_edited(self, *_event: object) -> None:
        if not self._is_writing and self.is_in_scene:
            self.take_edits()

    def _on_deleted(self, *_event: object) -> None:
        # Placing adds and removes a preview, and a loading scene rewrites its lists.
        if not markups.is_placing() and not slicer.mrmlScene.IsBatchProcessing():
            self._on_edited()

    def _follow_volume(self, *_event: object) -> None:
        """Keep the points on the anatomy when the volume is moved, or its transform hardened."""
        if not self.is_in_scene:
            return
        steps = self._steps
        parent, to_lps = self.volume.GetTransformNodeID(), scan_nodes.index_to_lps(self.volume)
        has_moved = not np.array_equal(to_lps, self._to_lps)
        was_alongside = self.node.GetTransformNodeID() == self._parent
        if self.is_stale and parent != self._parent:
            # Hardening a warp resamples the volume. The points are still right in the world.
            carried = zip(self.landmarks, self._in(self.node), strict=True)
            steps.history = [
                tuple(replace(a, position_lps_mm=b.position_lps_mm) for a, b in carried)
            ]
            steps.now, was_alongside = 0, False
            if meshes.is_mesh(self.volume):  # Nothing was resampled, so they need no new detection.
                steps.voxel_stamp, steps.result, steps.is_answer = self._stamp(), None, {}
        elif has_moved and not self.is_stale:
            move = to_lps @ np.linalg.inv(self._to_lps)
            steps.history = [_moved(step, move) for step in steps.history]
            steps.is_answer = {_moved(step, move): own for step, own in steps.is_answer.items()}
            steps.result, self._to_lps, was_alongside = None, to_lps, False
        self._parent = parent
        self.node.SetAndObserveTransformNodeID(parent)
        if was_alongside:
            self._tell()
        else:
            self._show()


def _accepted(point: Landmark) -> Landmark:
    if point.status in ("found", "doubtful"):
        return Landmark(point.label, "accepted", point.position_lps_mm, pinned=True)
    return replace(point, pinned=True)


def _moved(landmarks: Landmarks, move: Array) -> Landmarks:
    def moved(point: Landmark) -> Landmark:
        x, y, z = transform(move, np.array(point.position_lps_mm)).tolist()
        return replace(point, position_lps_mm=(x, y, z))

    return tuple(moved(point) if point.position_lps_mm else point for point in landmarks)


def _alike(first: Landmark, second: Landmark) -> bool:
    """Positions pass through transforms and files, so they are equal only to rounding."""
    if first.position_lps_mm is None or second.position_lps_mm is None:
        return (first.position_lps_mm, first.pinned) == (second.position_lps_mm, second.pinned)
    return (
        first.status == second.status
        and math.dist(first.position_lps_mm, second.position_lps_mm) < 1e-4
    )
