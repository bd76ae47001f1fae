"""Which scan is current. The three panels and the views all go by this one object."""

from collections.abc import Callable
from typing import Any

import slicer

from LandmarkDetectorLib import layers


class CurrentScan:
    """A panel's choice puts a scan in the views, and a scan put in the views becomes the choice."""

    def __init__(self, scene: Any) -> None:
        self.listeners: list[Callable[[], None]] = []
        """Each is called when another scan is current, and after a scene has loaded or closed."""
        self._node: Any = None
        self._shown: list[Any] = []
        self._watched: set[Any] = set()
        self._is_choosing = self._is_loading = False
        scene.AddObserver(scene.StartBatchProcessEvent, self._wait_for_scene)
        # After the selectors' observers, so that they offer what has been loaded.
        scene.AddObserver(scene.EndBatchProcessEvent, self._take_up_scene, -1.0)
        scene.AddObserver(scene.NodeAddedEvent, self._watch_views)
        self._take_up_scene()

    @property
    def node(self) -> Any:
        return self._node if self._node and self._node.GetScene() else None

    def choose(self, node: Any) -> None:
        # While a scene loads or closes, selectors pass through nodes that nobody chose.
        if node is not self._node and not self._is_loading:
            self._node = node
            self.show()
            self._tell()

    def show(self) -> None:
        """Put the scan in the views, unless one has it already."""
        if self.node and self.node not in layers.backgrounds():
            self._is_choosing = True
            try:
                layers.put_in_background(self.node)
            finally:
                self._is_choosing = False
        self._shown = layers.backgrounds()
        layers.show_only_what_belongs_to(self.node)

    def _tell(self) -> None:
        for listener in list(self.listeners):
            listener()

    def _watch_views(self, *_event: object) -> None:
        for layer in set(layers.composites()) - self._watched:
            self._watched.add(layer)
            layer.AddObserver("ModifiedEvent", self._follow_views)

    def _follow_views(self, *_event: object) -> None:
        shown = layers.backgrounds()
        if shown == self._shown or self._is_choosing or self._is_loading:
            return
        self._shown = shown
        if self.node in shown:
            layers.show_only_what_belongs_to(self.node)
        elif shown:
            # Slicer changes one view after another, so the others are left to it.
            self.choose(shown[0])

    def _wait_for_scene(self, *_event: object) -> None:
        self._is_loading = True

    def _take_up_scene(self, *_event: object) -> None:
        self._is_loading = False
        self._watch_views()
        self._shown = layers.backgrounds()
        if self._shown and self.node not in self._shown:
            self._node = self._shown[0]
            layers.show_only_what_belongs_to(self._node)
        self._tell()


current = CurrentScan(slicer.mrmlScene)
