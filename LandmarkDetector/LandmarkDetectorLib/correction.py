"""One scan's landmarks in the scene: detecting, correcting, undoing and exporting them."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from landmark_detector import Landmark, LandmarkError, Model, Result
from landmark_detector.files.export import export_points
from LandmarkDetectorLib import markups, volumes
from LandmarkDetectorLib.model_shelf import model_named

_MODEL = "LandmarkDetector.Model"
Landmarks = tuple[Landmark, ...]


def point_lists_of(volume: Any) -> dict[str, Any]:
    """The markups nodes that were detected in a volume, by the name of their model."""
    nodes = markups.point_lists_in(volume)
    return {node.GetAttribute(_MODEL): node for node in nodes if node.GetAttribute(_MODEL)}


class Correction:
    """Keeps a markups node and a model's result in step. The scene changes only on success."""

    def __init__(self, node: Any, result: Result | None = None) -> None:
        """Take over a node that was detected earlier, perhaps in a scene that has been reopened."""
        self.node, self.volume = node, node.GetNodeReference(markups.VOLUME)
        self.model_name: str = node.GetAttribute(_MODEL)
        self.on_change: Callable[[], None] = lambda: None
        self.on_error: Callable[[LandmarkError], None] = lambda error: None
        self._result, self._stamp = result, volumes.stamp_of(self.volume)
        self._history = [result.landmarks if result else markups.read_landmarks(node, self.volume)]
        self._now = 0
        self._is_writing = False
        self._observers = [
            (node, node.AddObserver(event, self._on_edited))
            for event in (node.PointEndInteractionEvent, node.PointPositionDefinedEvent)
        ]
        moved = self.volume.AddObserver(self.volume.TransformModifiedEvent, self._on_volume_moved)
        self._observers.append((self.volume, moved))

    @classmethod
    def detect(cls, volume: Any, model_name: str) -> "Correction":
        """Into a new markups node."""
        result = model_named(model_name).detect(volumes.scan_of(volume))
        node = markups.new_point_list(volume, f"{volume.GetName()} landmarks")
        node.SetAttribute(_MODEL, model_name)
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
    def messages(self) -> tuple[str, ...]:
        return self._result.messages if self._result else ()

    @property
    def result(self) -> Result:
        """Detected when first needed, and again if the scan has changed."""
        if self._result is None or self._stamp != volumes.stamp_of(self.volume):
            self._result = self.model.detect(
                volumes.scan_of(self.volume), pins=self._pins(self.landmarks)
            )
            self._stamp = volumes.stamp_of(self.volume)
        return self._result

    def detect_again(self) -> None:
        """Keeps a person's corrections."""
        self._solve(self._as_shown())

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
        self.mark_absent(label)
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
        self.take_edits()
        in_world = [
            replace(
                p,
                position_lps_mm=p.position_lps_mm
                and volumes.other_frame(volumes.to_world_ras(self.volume, p.position_lps_mm)),
            )
            for p in self.landmarks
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

    def _as_shown(self) -> Landmarks:
        in_node = {point.label: point for point in markups.read_landmarks(self.node, self.volume)}

        def current(known: Landmark) -> Landmark:
            there = in_node.get(known.label, Landmark(known.label, "absent", pinned=True))
            return there if there.pinned and not _alike(there, known) else known

        return tuple(map(current, self.landmarks))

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

    def _on_volume_moved(self, *_event: object) -> None:
        if self.is_in_scene:
            self.node.SetAndObserveTransformNodeID(self.volume.GetTransformNodeID())
            self.on_change()


def _alike(first: Landmark, second: Landmark) -> bool:
    """Positions pass through transforms and files, so they are equal only to rounding."""
    if first.position_lps_mm is None or second.position_lps_mm is None:
        return (first.position_lps_mm, first.pinned) == (second.position_lps_mm, second.pinned)
    return (
        first.status == second.status
        and math.dist(first.position_lps_mm, second.position_lps_mm) < 1e-4
    )
