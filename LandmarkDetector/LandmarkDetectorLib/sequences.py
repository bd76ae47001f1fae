"""Cines in the scene: sequences whose browser shows one frame in a proxy node."""

from collections.abc import Callable, Iterable
from typing import Any

import slicer


def browser_of(proxy: Any) -> Any:
    """The browser that plays several frames in this node, if any."""
    for browser in slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode") if proxy else ():
        sequence = browser.GetSequenceNode(proxy)
        if sequence and sequence.GetNumberOfDataNodes() > 1:
            return browser
    return None


def frames_of(proxy: Any) -> list[Any]:
    """The node of each of the browser's frames."""
    browser = browser_of(proxy)
    sequence = browser.GetSequenceNode(proxy)
    return [sequence.GetDataNodeAtValue(value, False) for value in _index_values(browser)]


def times_ms(browser: Any) -> tuple[float, ...] | None:
    master = browser.GetMasterSequenceNode()
    scale = {"ms": 1.0, "s": 1000.0}.get(master.GetIndexUnit())
    if scale is None or master.GetIndexType() != master.NumericIndex:
        return None
    return tuple(scale * float(value) for value in _index_values(browser))


def start_browser(
    proxy: Any, fill: Callable[[int], None], count: int, times: Iterable[float] | None
) -> None:
    """Make a node the proxy of a new sequence. `fill` puts a frame into it."""
    sequence = _new_sequence(proxy)
    sequence.SetIndexName("time" if times else "frame")
    sequence.SetIndexUnit("ms" if times else "")
    for number, value in enumerate(times or range(count)):
        fill(number)
        sequence.SetDataNodeAtValue(proxy, f"{value:g}")
    browser = slicer.mrmlScene.AddNewNodeByClass(
        "vtkMRMLSequenceBrowserNode", f"{proxy.GetName()} browser"
    )
    with slicer.util.NodeModify(browser):
        browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
        browser.AddProxyNode(proxy, sequence, False)
        browser.SetSelectedItemNumber(0)
        browser.SetPlaybackRateFps(count)


def play_along(proxy: Any, browser: Any, fill: Callable[[int], None]) -> None:
    """Give a node a frame for each of the browser's. Changes to it go into the frame shown."""
    master, sequence = browser.GetMasterSequenceNode(), _new_sequence(proxy)
    sequence.SetIndexName(master.GetIndexName())
    sequence.SetIndexUnit(master.GetIndexUnit())
    sequence.SetIndexType(master.GetIndexType())
    for number, value in enumerate(_index_values(browser)):
        fill(number)
        sequence.SetDataNodeAtValue(proxy, value)
    fill(browser.GetSelectedItemNumber())
    with slicer.util.NodeModify(browser):
        browser.AddSynchronizedSequenceNodeID(sequence.GetID())
        browser.AddProxyNode(proxy, sequence, False)
        browser.SetSaveChanges(sequence, True)


def replace_frame(proxy: Any, number: int, node: Any) -> None:
    browser = browser_of(proxy)
    value = _index_values(browser)[number]
    browser.GetSequenceNode(proxy).UpdateDataNodeAtValue(node, value, True)
    if number == browser.GetSelectedItemNumber():
        proxy.CopyContent(node, False)


def lasting(node: Any) -> Any:
    """Where to keep an attribute of all frames: each frame replaces those of a proxy."""
    return browser.GetSequenceNode(node) if (browser := browser_of(node)) else node


def remove_with_frames(*proxies: Any) -> None:
    """Take nodes out of the scene, with any sequences and browsers behind them."""
    browsers = {proxy: browser_of(proxy) for proxy in proxies}
    behind = [browser.GetSequenceNode(proxy) for proxy, browser in browsers.items() if browser]
    for node in (*set(filter(None, browsers.values())), *behind, *proxies):
        if node.GetScene():
            slicer.mrmlScene.RemoveNode(node)


def _new_sequence(proxy: Any) -> Any:
    return slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", f"{proxy.GetName()} frames")


def _index_values(browser: Any) -> list[str]:
    master = browser.GetMasterSequenceNode()
    return [master.GetNthIndexValue(n) for n in range(master.GetNumberOfDataNodes())]
