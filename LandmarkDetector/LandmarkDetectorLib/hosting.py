"""What a module needs before the library is loaded, which may be missing or slow to load."""

import importlib
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from LandmarkDetectorLib import VERSION

_DEMOS = {"cardiac-sax": "CardiacShortAxisAverage", "neck-ct": "NeckCTAverage"}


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


def library_problem() -> str:
    """Why the library cannot be used, and what to do about it; empty if it can."""
    try:
        found = importlib.import_module("landmark_detector").__version__
    except ImportError as error:
        cause = _("Its library could not be loaded: {error}.").format(error=error)
    else:
        if found == VERSION:
            return ""
        cause = _("Its library has version {found}.").format(found=found)
    advice = _(
        "This module needs landmark-detector {version}. {cause}\n\n"
        "Get or build that version's wheel for Slicer's Python, run this in the Python console, "
        "and restart Slicer:"
    )
    command = 'slicer.util.pip_install(["--no-deps", "--force-reinstall", "PATH_TO_THE_WHEEL"])'
    return advice.format(version=VERSION, cause=cause) + "\n\n" + command


def register_sample_data() -> None:
    import SampleData

    for model, name in _DEMOS.items():
        SampleData.SampleDataLogic.registerCustomSampleDataSource(
            category="LandmarkDetector",
            sampleName=name,
            # The scans come with the library, so there is nothing to download.
            uris=model,
            fileNames=f"{model}.nii.gz",
            nodeNames=name,
            customDownloader=lambda _source, model=model: load_demo(model),
            thumbnailFileName=panel_resource("Icons", f"{model}.png"),
        )


def load_demo(model: str) -> Any:
    if problem := library_problem():
        slicer.util.errorDisplay(problem)
        return None
    from landmark_detector.core.resources import resource
    from LandmarkDetectorLib import views, volumes

    volume = volumes.load_volume(resource("Demo", f"{model}.nii.gz"), _DEMOS[model])
    views.show_volume(volume)
    return volume


class PanelHost:
    """A module's widget: it shows the panel or, failing that, says what to do."""

    layout: Any
    panel: Any = None

    def make_panel(self) -> Any:
        raise NotImplementedError

    def setup(self) -> None:
        super().setup()  # type: ignore[misc]
        if problem := library_problem():
            self.advice = qt.QPlainTextEdit()
            self.advice.readOnly = True
            self.advice.plainText = problem
            self.layout.addWidget(self.advice)
        else:
            self.panel = self.make_panel()

    def enter(self) -> None:
        if self.panel:
            self.panel.attempt(self.panel.on_enter)

    def cleanup(self) -> None:
        if self.panel:
            self.panel.close()
