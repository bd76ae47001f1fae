"""Keeping something in step with point lists."""

from collections.abc import Callable, Iterable
from typing import Any


def is_dragged(node: Any) -> bool:
    return bool(node.GetAttribute("Markups.MovingMarkupIndex"))


class Follower:
    """Calls `update` after each change; not in mid-drag, when it could fight the mouse."""

    def __init__(self, nodes: Iterable[Any], update: Callable[[], None]) -> None:
        self._nodes, self._update, self._is_updating = list(nodes), update, False
        self._observers = [
            # After a correction's own observer, which moves the other points.
            (node, node.AddObserver(event, action, -1.0))
            for node in self._nodes
            for event, action in (
                (node.PointModifiedEvent, self._unless_dragged),
                (node.PointRemovedEvent, self._follow),
                (node.TransformModifiedEvent, self._unless_dragged),
                (node.PointEndInteractionEvent, self._follow),
            )
        ]

    def close(self) -> None:
        for node, tag in self._observers:
            node.RemoveObserver(tag)
        self._observers = []

    def _unless_dragged(self, node: Any, _event: str) -> None:
        if not is_dragged(node):
            self._follow()

    def _follow(self, *_event: object) -> None:
        if self._is_updating or not all(node.GetScene() for node in self._nodes):
            return
        self._is_updating = True
        try:
            self._update()
        finally:
            self._is_updating = False
