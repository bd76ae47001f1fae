"""Stand-ins for the two Slicer and CTK widgets that the panels use.

They offer only names that were checked against qMRMLNodeComboBox.h and ctkCollapsibleButton.h.
"""

import tempfile
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import qt
import slicer

# For each class: the plain widget that shows it, and the properties that a .ui file may set.
CUSTOM = {
    "qMRMLNodeComboBox": (
        "QComboBox",
        {
            "nodeTypes",
            "showChildNodeTypes",
            "noneEnabled",
            "addEnabled",
            "removeEnabled",
            "selectNodeUponCreation",
        },
    ),
    "ctkCollapsibleButton": ("QGroupBox", {"text", "collapsed"}),
}
_loaded = {}


class NodeComboBox:
    __slots__ = ("_box", "_classes", "_current", "_none", "_slots")

    def __init__(self, box, properties):
        self._box, self._classes, self._none = (
            box,
            properties["nodeTypes"].split(),
            properties.get("noneEnabled") == "true",
        )
        self._current, self._slots = None, []

    def setMRMLScene(self, scene):
        # It takes in a scene that loads or closes only once that is over.
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            scene.AddObserver(
                event, lambda *_: scene.IsBatchProcessing() or self.setCurrentNode(self._current)
            )
        self.setCurrentNode(None)

    def currentNode(self):
        return self._current

    def setCurrentNode(self, node):
        offered = [
            n
            for n in slicer.mrmlScene.GetNodes()
            if any(map(n.IsA, self._classes)) and not n.GetHideFromEditors()
        ]
        if node not in offered:
            node = None if self._none or not offered else offered[0]
        self._box.clear()
        self._box.addItem(node.GetName() if node else "None")
        if node is not self._current:
            self._current = node
            for slot in self._slots:
                slot(node)

    def connect(self, signature, slot):
        assert signature == "currentNodeChanged(vtkMRMLNode*)", signature
        self._slots.append(slot)
        return True


class CollapsibleButton:
    __slots__ = ("_box",)

    def __init__(self, box, properties):
        self._box, box.title = box, properties["text"]
        self.collapsed = properties.get("collapsed") == "true"

    def _collapse(self, collapsed):
        self._box.title = ("\u25b8 " if collapsed else "\u25be ") + self._box.title.lstrip(
            "\u25b8\u25be "
        )
        self._box.maximumHeight = 22 if collapsed else 16777215

    collapsed = property(fset=_collapse)


def load_ui(path):
    tree, custom = ElementTree.parse(path), {}
    names = [element.get("name") for element in tree.iter("widget")][1:]
    for element in tree.iter("widget"):
        if (kind := element.get("class")) in CUSTOM:
            properties = {
                p.get("name"): "".join(p.itertext()).strip() for p in element.findall("property")
            }
            assert properties.keys() <= CUSTOM[kind][1], properties
            custom[element.get("name")] = (
                NodeComboBox if "Node" in kind else CollapsibleButton,
                properties,
            )
            element.set("class", CUSTOM[kind][0])
            for found in element.findall("property"):
                element.remove(found)
    with tempfile.TemporaryDirectory() as folder:
        tree.write(Path(folder, "plain.ui"), "utf-8")
        file = qt.QFile(str(Path(folder, "plain.ui")))
        file.open(qt.QIODevice.ReadOnly)
        widget = qt.QUiLoader().load(file)
        file.close()
    children = {name: widget.findChild(qt.QWidget, name) for name in names}
    for name, (kind, properties) in custom.items():
        children[name] = kind(children[name], properties)
    for element in list(tree.iter("widget"))[1:]:
        # The loader accepts any name, and makes a new property of one that the class lacks.
        child = children[element.get("name")]
        for found in element.findall("property"):
            added = [bytes(name.data()).decode() for name in child.dynamicPropertyNames()]
            assert found.get("name") not in added, found.get("name")
    _loaded[widget.objectName] = SimpleNamespace(**children)
    return widget


def child_widget_variables(widget):
    return _loaded[widget.objectName]
