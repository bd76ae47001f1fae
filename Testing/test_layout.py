import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import landmark_detector

ROOT = Path(__file__).resolve().parents[1]
COMMAND_LINE_ONLY = {"click", "tqdm", "PIL", "matplotlib", "jinja2", "threadpoolctl", "distributed"}
MAY_IMPORT = {
    "StratifiedForestCore/stratified_forest": {"numpy"},
    "PictorialStructures/pictorial_structures": {"numpy", "scipy"},
    "LandmarkDetector/landmark_detector": {
        "numpy",
        "scipy",
        "SimpleITK",
        "pydicom",
        "stratified_forest",
        "pictorial_structures",
    }
    | COMMAND_LINE_ONLY,
    "LandmarkDetector/LandmarkDetectorLib": {
        "numpy",
        "SimpleITK",
        "landmark_detector",
        "stratified_forest",
    }
    | {"slicer", "qt", "vtk", "SampleData"},
}


def imported_packages(folder):
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.split(".")[0]


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    imported = set(imported_packages(ROOT / package)) - sys.stdlib_module_names
    assert "numpy" in imported
    assert imported <= MAY_IMPORT[package] | {Path(package).name}


def test_the_library_needs_only_what_slicer_bundles():
    script = "import sys, landmark_detector; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "landmark_detector.training.train" in loaded
    assert not COMMAND_LINE_ONLY & set(loaded)


def test_there_is_one_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert landmark_detector.__version__ == project["version"]
