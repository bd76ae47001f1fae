"""The demo scans, as entries of Slicer's Sample Data."""

import hashlib
from pathlib import Path
from typing import Any

from LandmarkDetectorLib.hosting import panel_resource
from LandmarkDetectorLib.installing import library_problem

_DEMOS = {"cardiac-sax": "CardiacShortAxisAverage", "neck-ct": "NeckCTAverage"}


def _demo_file(model: str) -> Path:
    """Found without the library, which is too slow to load at start-up."""
    name = f"{model}.nii.gz"
    bundled = Path(__file__).resolve().parents[1] / "landmark_detector/Resources/Demo" / name
    return bundled if bundled.is_file() else Path(panel_resource("Demo", name))


def register_sample_data() -> None:
    import SampleData

    for model, name in _DEMOS.items():
        file = _demo_file(model)
        SampleData.SampleDataLogic.registerCustomSampleDataSource(
            category="LandmarkDetector",
            sampleName=name,
            # Only the buttons call the custom downloader. Scripts copy this address to a cache,
            # where the checksum tells the scan from that of another release.
            uris=file.as_uri(),
            checksums=f"SHA256:{hashlib.sha256(file.read_bytes()).hexdigest()}",
            fileNames=f"{name}.nii.gz",
            nodeNames=name,
            loadFileTypes="VolumeFile",  # A .nii.gz could as well be read as a segmentation.
            customDownloader=lambda _source, model=model: load_demo(model),
            thumbnailFileName=panel_resource("Icons", f"{model}.png"),
        )


def load_demo(model: str) -> Any:
    """Load a demo scan and, if the library is there, show it in its own planes."""
    if library_problem():
        import SampleData

        return SampleData.downloadSample(_DEMOS[model])
    from LandmarkDetectorLib import scan_nodes, views

    volume = scan_nodes.load_volume(_demo_file(model), _DEMOS[model])
    views.show_volume(volume)
    return volume
