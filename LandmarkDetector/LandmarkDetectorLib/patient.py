"""Which scan is current. The three panels and the views all go by this one object."""

from collections.abc import Callable
from typing import Any

import slicer

from LandmarkDetectorLib import layers, meshes


class CurrentScan:
    """A panel's choice puts a scan in the views, and a scan put in the views becomes the choice."""

    def __init__(self, scene: Any) -> None:
        self.listeners: list[Callable[[], None]] = []
        """Each is called when another scan is current, and after a scene has loaded or closed."""
        self._node: Any = None
        self._shown: list[Any] = []
        self._visible: list[Any] = []
        self._watched: dict[Any, list[int]] = {}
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
        if node and not node.GetScene():  # Selectors hear of a deletion one after another.
            node = None
        # While a scene loads or closes, selectors pass through nodes that nobody chose.
        if node is not self._node and not self._is_loading:
            self._node = node
            self.show()
            self._tell()

    def show(self) -> None:
        """Put the scan in the views, unless one has it already."""
        self._is_choosing = True
        try:
            if self.node and self.node not in layers.shown_scans():
                layers.put_in_views(self.node)
            layers.show_only_what_belongs_to(self.node)
        finally:
            self._is_choosing = False
        self._shown, self._visible = layers.shown_scans(), layers.visible_meshes()

    def _tell(self) -> None:
        for listener in list(self.listeners):
            listener()

    def _watch_views(self, *_event: object) -> None:
        nodes = {*layers.composites(), *meshes.specimens()}
        for node in nodes - self._watched.keys():
            is_mesh = meshes.is_mesh(node)
            events = (node.DisplayModifiedEvent, node.MeshModifiedEvent) if is_mesh else ()
            self._watched[node] = [
                node.AddObserver(event, self._follow_views) for event in ("ModifiedEvent", *events)
            ]
        # Or a review would keep every mesh in memory.
        for node in self._watched.keys() - nodes:
            for tag in self._watched.pop(node):
                node.RemoveObserver(tag)

    def _follow_views(self, *_event: object) -> None:
        if self._is_choosing or self._is_loading:
            return
        before, shown, were_visible = self._shown, layers.shown_scans(), self._visible
        self._shown, self._visible = shown, layers.visible_meshes()
        # A volume's companions do not take its place when it goes.
        new = [node for node in shown if node not in (*before, *were_visible, self.node)]
        if shown == before or (shown and meshes.is_mesh(shown[0]) and not new):
            return
        # Slice views may show several volumes side by side, but a mesh is shown alone.
        if new and any(map(meshes.is_mesh, (new[-1], self.node))):
            self.choose(new[-1])
        elif self.node in shown:
            self.show()
        elif shown:
            # Slicer changes one view after another, so the others are left to it.
            self.choose(shown[0])

    def _wait_for_scene(self, *_event: object) -> None:
        self._is_loading = True

    def _take_up_scene(self, *_event: object) -> None:
        self._is_loading = False
        self._watch_views()
        before, self._shown = self._shown, layers.shown_scans()
        if self._shown and self.node not in self._shown:
            self._node = self._shown[0]
            self.show()
        elif self._shown != before:
            self._shown = before
            self._follow_views()
        self._tell()


current = CurrentScan(slicer.mrmlScene)
