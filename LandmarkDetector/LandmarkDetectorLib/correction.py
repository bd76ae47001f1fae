"""One scan's landmarks in the scene: detecting, correcting, undoing and exporting them."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from landmark_detector import Landmark, LandmarkError, Model, Result
from landmark_detector.files.export import export_points
from landmark_detector.geometry import transform
from LandmarkDetectorLib import markups, volumes
from LandmarkDetectorLib.model_shelf import model_named
from stratified_forest.arrays import Array

_MODEL, _LABELS = "LandmarkDetector.Model", "LandmarkDetector.Labels"
_CHANGED = "The scan has changed since these points were found; click Detect."
Landmarks = tuple[Landmark, ...]


def point_lists_of(volume: Any) -> dict[str, Any]:
    """The markups nodes that were detected in a volume, by the name of their model."""
    nodes = reversed(markups.point_lists_in(volume))  # The original goes before its copies.
    return {node.GetAttribute(_MODEL): node for node in nodes if node.GetAttribute(_MODEL)}


class Correction:
    """Keeps a markups node and a model's result in step. The scene changes only on success."""

    def __init__(self, node: Any, result: Result | None = None) -> None:
        """Take over a node that was detected earlier, perhaps in a scene that has been reopened."""
        self.node, self.volume = node, node.GetNodeReference(markups.VOLUME)
        self.model_name: str = node.GetAttribute(_MODEL)
        self.on_change: Callable[[], None] = lambda: None
        self.on_error: Callable[[LandmarkError], None] = lambda error: None
        self._result = result
        self._voxels, self._to_lps = (
            volumes.voxel_stamp(self.volume),
            volumes.index_to_lps(self.volume),
        )
        self._parent = self.volume.GetTransformNodeID()
        self._labels = json.loads(node.GetAttribute(_LABELS))
        self._history = [result.landmarks if result else self._in_node()]
        self._now = 0
        self._is_writing = False
        self._observers = [
            (node, node.AddObserver(event, self._on_edited))
            for event in (node.PointEndInteractionEvent, node.PointPositionDefinedEvent)
        ]
        volume = self.volume
        for event in (
            volume.TransformModifiedEvent,
            volume.ImageDataModifiedEvent,
            "ModifiedEvent",
        ):
            self._observers.append((volume, volume.AddObserver(event, self._follow_volume)))

    @classmethod
    def detect(cls, volume: Any, model_name: str) -> "Correction":
        """Into a new markups node."""
        result = model_named(model_name).detect(volumes.scan_of(volume))
        node = markups.new_point_list(volume, f"{volume.GetName()} landmarks")
        node.SetAttribute(_MODEL, model_name)
        node.SetAttribute(_LABELS, json.dumps([point.label for point in result.landmarks]))
        markups.write_landmarks(node, volume, result.landmarks)
        return cls(node, result)

    def close(self) -> None:
        for node, tag in self._observers:
            node.RemoveObserver(tag)
        self._observers = []

    @property
    def is_in_scene(self) -> bool:
        return self.node.GetScene() is not None and self.volume.GetScene() is not None

    @property
    def landmarks(self) -> Landmarks:
        return self._history[self._now]

    @property
    def model(self) -> Model:
        return model_named(self.model_name)

    @property
    def is_stale(self) -> bool:
        return self._voxels != volumes.voxel_stamp(self.volume)

    @property
    def messages(self) -> tuple[str, ...]:
        return (_CHANGED,) if self.is_stale else self._result.messages if self._result else ()

    @property
    def result(self) -> Result:
        """Detected when first needed."""
        self._require_fresh()
        if self._result is None:
            self._result = self._detected(self.landmarks)
        return self._result

    def detect_again(self) -> None:
        """Keeps a person's corrections."""
        shown = self._as_shown()
        if self.is_stale:
            self._result = self._detected(shown)
            self._voxels, self._to_lps = (
                volumes.voxel_stamp(self.volume),
                volumes.index_to_lps(self.volume),
            )
            # Earlier steps were found in other voxels.
            self._history, self._now = [self._result.landmarks], 0
        self._solve(shown)

    def accept(self, *labels: str) -> None:
        self._change(
            labels,
            lambda p: (
                Landmark(p.label, "accepted", p.position_lps_mm, pinned=True)
                if p.status in ("found", "doubtful")
                else p
            ),
        )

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
        return self._now > 0

    @property
    def can_redo(self) -> bool:
        return self._now + 1 < len(self._history)

    def undo(self) -> None:
        self.take_edits()
        self._go_to(max(self._now - 1, 0))

    def redo(self) -> None:
        self.take_edits()
        self._go_to(min(self._now + 1, len(self._history) - 1))

    def export(self, path: Path) -> None:
        """In world coordinates, as the views show them."""
        self._require_fresh()
        self.take_edits()
        own = [
            p for p in markups.read_landmarks(self.node, self.volume) if p.label not in self._labels
        ]
        in_world = [
            replace(
                p,
                position_lps_mm=p.position_lps_mm
                and volumes.other_frame(volumes.to_world_ras(self.volume, p.position_lps_mm)),
            )
            for p in (*self.landmarks, *own)
        ]
        export_points(path, self.volume.GetName(), in_world)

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

    def _require_fresh(self) -> None:
        if self.is_stale:
            raise LandmarkError(_CHANGED)

    def _detected(self, landmarks: Landmarks) -> Result:
        return self.model.detect(volumes.scan_of(self.volume), pins=self._pins(landmarks))

    def _in_node(self) -> Landmarks:
        """A landmark that has been deleted counts as marked absent."""
        markups.restore_spelling(self.node, self._labels)
        there = {point.label: point for point in markups.read_landmarks(self.node, self.volume)}
        return tuple(
            there.get(label, Landmark(label, "absent", pinned=True)) for label in self._labels
        )

    def _as_shown(self) -> Landmarks:
        return tuple(
            there if there.pinned and not _alike(there, known) else known
            for there, known in zip(self._in_node(), self.landmarks, strict=True)
        )

    def _change(self, labels: tuple[str, ...], change: Callable[[Landmark], Landmark]) -> None:
        self.take_edits()
        self._solve(
            tuple(change(point) if point.label in labels else point for point in self.landmarks)
        )

    def _pins(self, landmarks: Landmarks) -> list[Landmark]:
        return [point for point in landmarks if point.pinned and point.label in self.model.labels]

    def _solve(self, wanted: Landmarks) -> None:
        self._result = self.model.correct(self.result, self._pins(wanted))
        self._record(self._result.landmarks)

    def _record(self, landmarks: Landmarks) -> None:
        if landmarks != self.landmarks:
            self._history[self._now + 1 :] = [landmarks]
            self._now += 1
        self._go_to(self._now)

    def _go_to(self, step: int) -> None:
        self._now, self._is_writing = step, True
        try:
            markups.write_landmarks(self.node, self.volume, self.landmarks)
        finally:
            self._is_writing = False
        self.on_change()

    def _on_edited(self, *_event: object) -> None:
        if not self._is_writing and self.is_in_scene:
            self.take_edits()

    def _follow_volume(self, *_event: object) -> None:
        """Keep the points on the anatomy when the volume is moved, or its transform hardened."""
        if not self.is_in_scene:
            return
        parent, to_lps = self.volume.GetTransformNodeID(), volumes.index_to_lps(self.volume)
        has_moved = not np.array_equal(to_lps, self._to_lps)
        was_alongside = self.node.GetTransformNodeID() == self._parent
        if self.is_stale and parent != self._parent:
            # Hardening a warp resamples the volume. The points are still right in the world.
            carried = zip(self.landmarks, self._in_node(), strict=True)
            self._history = [
                tuple(replace(a, position_lps_mm=b.position_lps_mm) for a, b in carried)
            ]
            self._now, was_alongside = 0, False
        elif has_moved and not self.is_stale:
            move = to_lps @ np.linalg.inv(self._to_lps)
            self._history = [tuple(_moved(point, move) for point in step) for step in self._history]
            self._result, self._to_lps, was_alongside = None, to_lps, False
        self._parent = parent
        self.node.SetAndObserveTransformNodeID(parent)
        if was_alongside:
            self.on_change()
        else:
            self._go_to(self._now)


def _moved(point: Landmark, move: Array) -> Landmark:
    if point.position_lps_mm is None:
        return point
    x, y, z = transform(move, np.array(point.position_lps_mm)).tolist()
    return replace(point, position_lps_mm=(x, y, z))


def _alike(first: Landmark, second: Landmark) -> bool:
    """Positions pass through transforms and files, so they are equal only to rounding."""
    if first.position_lps_mm is None or second.position_lps_mm is None:
        return (first.position_lps_mm, first.pinned) == (second.position_lps_mm, second.pinned)
    return (
        first.status == second.status
        and math.dist(first.position_lps_mm, second.position_lps_mm) < 1e-4
    )
