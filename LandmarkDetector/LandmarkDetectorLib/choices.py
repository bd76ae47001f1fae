"""A panel's choices, kept with the scene in its module's parameter node."""

import json
from collections.abc import Mapping
from typing import Any, Literal

Kind = Literal["node", "item", "text", "value", "checked"]
"""What a widget holds: a selector's node, a list's item, or the Qt property of that name."""
SIGNALS: dict[Kind, str] = {
    "node": "currentNodeChanged(vtkMRMLNode*)",
    "item": "currentIndexChanged(int)",
    "text": "textChanged(QString)",
    "value": "valueChanged(int)",
    "checked": "toggled(bool)",
}


def store(parameters: Any, ui: Any, kinds: Mapping[str, Kind]) -> None:
    for name, kind in kinds.items():
        widget = getattr(ui, name)
        if kind == "node":
            node = widget.currentNode()
            parameters.SetNodeReferenceID(name, node.GetID() if node else None)
        else:
            value = (
                widget.itemData(widget.currentIndex) if kind == "item" else getattr(widget, kind)
            )
            parameters.SetParameter(name, json.dumps(value))


def stored(parameters: Any, name: str) -> Any:
    return json.loads(parameters.GetParameter(name) or "null")


def restore(parameters: Any, ui: Any, kinds: Mapping[str, Kind]) -> None:
    """In their order. What the scene does not name stays as it is."""
    for name, kind in kinds.items():
        widget = getattr(ui, name)
        if kind == "node":
            if node := parameters.GetNodeReference(name):
                widget.setCurrentNode(node)
        elif (value := stored(parameters, name)) is None:
            continue
        elif kind != "item":
            setattr(widget, kind, value)
        elif widget.findData(value) >= 0:
            widget.currentIndex = widget.findData(value)


def forget(parameters: Any, kinds: Mapping[str, Kind]) -> None:
    for name in kinds:
        parameters.UnsetParameter(name)
        parameters.RemoveNodeReferenceIDs(name)
