"""What a module needs before the library is loaded, which may be missing or slow to load."""

from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from LandmarkDetectorLib import installing


def panel_resource(*parts: str) -> str:
    """Icons and .ui files lie beside the modules once built, and a level up in a checkout."""
    modules = Path(__file__).resolve().parents[1]
    folder = modules if (modules / "Resources").is_dir() else modules.parent
    return str(folder.joinpath("Resources", *parts))


def describe_module(module: Any, name: str) -> None:
    module.icon = qt.QIcon(panel_resource("Icons", f"{name}.svg"))
    module.contributors = ["The LandmarkDetector authors"]
    module.acknowledgementText = _(
        "For research; not a medical device. The built-in models learnt from ACDC (Bernard et al., "
        "IEEE TMI 2018; non-commercial research) and OpenKBP (Babier et al., Medical Physics 2021)."
    )


class PanelHost:
    """A module's widget: it shows the panel or, failing that, says what to do."""

    layout: Any
    parent: Any
    panel: Any = None
    advice: installing.Advice | None = None

    def make_panel(self) -> Any:
        raise NotImplementedError

    def setup(self) -> None:
        super().setup()  # type: ignore[misc]
        if installing.library_problem():
            self.advice = installing.Advice(self.layout, self._replace_advice)
        else:
            self.panel = self.make_panel()

    def _replace_advice(self) -> None:
        self.advice, self.panel = None, self.make_panel()
        if self.parent.visible:
            self.enter()

    def enter(self) -> None:
        if self.panel:
            self.panel.attempt(self.panel.on_enter)

    def cleanup(self) -> None:
        if self.advice:
            self.advice.close()
        if self.panel:
            self.panel.close()
