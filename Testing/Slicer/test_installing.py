import json
import os
import re
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pybind11
import pytest
import slicer
from packaging.tags import sys_tags

import landmark_detector
import LandmarkDetector
import pictorial_structures
import stratified_forest
from landmark_detector.core.resources import resource
from LandmarkDetectorLib import VERSION, installing, scan_nodes
from stand_in import sample_data

NAMES = ["LandmarkAtlas", "LandmarkDetector", "LandmarkTrainer"]
DEMOS = {"CardiacShortAxisAverage": "cardiac-sax", "NeckCTAverage": "neck-ct"}
HERE = Path(__file__).parent
SITE_PACKAGES = [place for place in sys.path if place.endswith("site-packages")]
TAG = next(iter(sys_tags()))
WHEEL = f"landmark_detector-{VERSION}-{TAG}.whl"


@pytest.fixture
def samples(app):
    sample_data.sources.clear()
    LandmarkDetector.LandmarkDetector(SimpleNamespace()).setup()
    return sample_data


def assert_is_demo(volume, name):
    scan = scan_nodes.scan_of(volume)
    expected = landmark_detector.read_scan(resource("Demo", f"{DEMOS[name]}.nii.gz"))
    np.testing.assert_array_equal(scan.voxels, expected.voxels)
    np.testing.assert_allclose(scan.grid.index_to_lps, expected.grid.index_to_lps, atol=1e-4)


@pytest.mark.parametrize("name", DEMOS)
def test_a_script_gets_the_demo_scan_whatever_the_cache_holds(name, samples, app):
    cache = app.scene.GetCacheManager().GetRemoteCacheDirectory()
    Path(cache, samples.sources[name].file).write_text("another release's scan")
    volume = samples.downloadSample(name)
    assert volume.GetName().startswith(name)
    assert_is_demo(volume, name)


@pytest.mark.parametrize("has_library", [True, False])
@pytest.mark.parametrize("name", DEMOS)
def test_a_button_loads_the_demo_scan(name, has_library, samples, app, monkeypatch):
    assert Path(samples.sources[name].thumbnail).is_file()
    with monkeypatch.context() as patch:
        if not has_library:
            patch.setitem(sys.modules, "landmark_detector", None)
        samples.click_button(name)
    [volume] = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
    assert_is_demo(volume, name)


def write_wheel(folder, version=VERSION, files=()):
    folder.mkdir(exist_ok=True)
    info = f"landmark_detector-{version}.dist-info"
    contents = dict(files) | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: landmark-detector\nVersion: {version}\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {TAG}\n",
    }
    contents[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*contents, f"{info}/RECORD"])
    with zipfile.ZipFile(path := folder / WHEEL.replace(VERSION, version), "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return path


@pytest.fixture
def advice(app, monkeypatch):
    """That of a Slicer which has loaded another version. pip only notes its calls, in `app.pip`."""
    monkeypatch.setitem(sys.modules, "landmark_detector", SimpleNamespace(__version__="9.9"))
    monkeypatch.setattr(installing, "_needs_restart", False)
    monkeypatch.setattr(app, "pip", [], raising=False)
    monkeypatch.setattr(slicer.util, "pip_install", app.pip.append)
    widget = app.open_module("LandmarkDetector")
    assert widget.panel is None
    yield widget.advice
    widget.cleanup()


def choose(app, advice, wheel):
    app.dialogs.answer = wheel
    advice.install_button.click()
    return advice.refusal.text


def test_the_advice_names_the_wheel_that_is_needed(advice, app):
    assert landmark_detector.__version__ == VERSION
    python = f"Python 3.{sys.version_info.minor} on {sysconfig.get_platform()}"
    for fact in (f"landmark-detector {VERSION}", "has version 9.9", python):
        assert fact in advice.problem.text
    assert (advice.install_button.visible, advice.restart_button.visible) == (True, False)
    assert (choose(app, advice, ""), app.pip) == ("", [])


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("wheels.zip", "not a wheel"),
        (f"numpy-{VERSION}-{TAG}.whl", "a wheel of numpy"),
        (WHEEL.replace(VERSION, "9.9"), f"version 9.9, not {VERSION}"),
        (WHEEL.replace(TAG.interpreter, "cp39"), "built for cp39"),
        (WHEEL.replace(TAG.platform, "win_ia64"), "win_ia64, but this Slicer has Python 3"),
    ],
)
def test_a_wrong_wheel_never_reaches_pip(name, reason, advice, app, tmp_path):
    assert reason in choose(app, advice, write_wheel(tmp_path).rename(tmp_path / name))
    assert not app.pip


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-40], lambda data: data.replace(b"Purelib", b"purelib")]
)
def test_a_damaged_wheel_never_reaches_pip(damage, advice, app, tmp_path):
    wheel = write_wheel(tmp_path)
    wheel.write_bytes(damage(wheel.read_bytes()))
    assert "damaged" in choose(app, advice, wheel)
    assert not app.pip


def test_a_failed_pip_is_reported_and_can_be_tried_again(advice, app, tmp_path, monkeypatch):
    meanwhile = []

    def fail(_arguments):
        meanwhile.extend([advice.install_button.enabled, installing.library_problem()])
        raise subprocess.CalledProcessError(1, "pip install")

    monkeypatch.setattr(slicer.util, "pip_install", fail)
    assert "was not installed. pip failed" in choose(app, advice, write_wheel(tmp_path))
    assert meanwhile == [False, "The library is being installed."]
    assert (advice.install_button.enabled, advice.restart_button.visible) == (True, False)


def test_replacing_a_loaded_library_offers_a_restart(advice, app, tmp_path, monkeypatch):
    restarts = []
    monkeypatch.setattr(slicer.util, "restart", lambda: restarts.append(True))
    assert choose(app, advice, write_wheel(tmp_path)) == ""
    later = app.open_module("LandmarkAtlas")
    for shown in (advice, later.advice):
        assert "Restart Slicer" in shown.problem.text
        assert (shown.install_button.visible, shown.restart_button.visible) == (False, True)
    later.cleanup()
    advice.restart_button.click()
    assert restarts == [True]


def library_files():
    for package in (landmark_detector, pictorial_structures, stratified_forest):
        folder = Path(package.__file__).parent
        for path in folder.rglob("*.py"):
            yield path.relative_to(folder.parent).as_posix(), path.read_bytes()
    for package in (pictorial_structures, stratified_forest):
        core = Path(package._core.__file__)
        yield f"{package.__name__}/{core.name}", core.read_bytes()
    for path in (*resource("Models").iterdir(), *resource("Templates").iterdir()):
        yield f"landmark_detector/Resources/{path.parent.name}/{path.name}", path.read_bytes()


INSTALL_BY_HAND = """
import json, subprocess, sys
from stand_in.application import Application, slicer

app = Application()
pip = [sys.executable, "-m", "pip", "install"]
slicer.util.pip_install = lambda arguments: subprocess.run([*pip, *arguments], check=True)
widgets = [app.open_module(name) for name in ("LandmarkDetector", "LandmarkAtlas")]
advice = [widget.advice for widget in widgets]
problem = advice[0].problem.text
app.dialogs.answer = sys.argv[1]
advice[0].install_button.click()
widgets.append(app.open_module("LandmarkTrainer"))
print(json.dumps({
    "problem": problem,
    "panels": [widget.panel is not None for widget in widgets],
    "advice": [shown.problem.text for shown in advice if shown.box.visible],
    "files": [m.__file__ for name, m in sys.modules.items() if name.startswith("landmark_d")],
}))
"""


@pytest.mark.parametrize(
    ("earlier", "problem"),
    [
        (None, "could not be loaded"),
        (("0.0.1", {"landmark_detector/__init__.py": "__version__ = '0.0.1'"}), "version 0.0.1"),
        # With these, the clone's source is half imported before it misses the cores.
        (
            (
                "0.0.1",
                {"pictorial_structures/__init__.py": "", "stratified_forest/__init__.py": ""},
            ),
            "could not be loaded",
        ),
    ],
    ids=["missing", "another version", "half imported"],
)
def test_the_button_installs_the_wheel_and_every_panel_appears(earlier, problem, tmp_path):
    # An environment with this one's packages, but without the hook that finds the checkout.
    venv.create(home := tmp_path / "slicer", symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", {"base": home, "platbase": home})
    Path(paths["purelib"], "bundled.pth").write_text("\n".join([str(HERE), *SITE_PACKAGES]))
    python = Path(paths["scripts"], "python")
    if earlier:
        with zipfile.ZipFile(write_wheel(tmp_path, *earlier)) as archive:
            archive.extractall(paths["purelib"])
    folder = "Zoë's 下载; #1 100%" + ("" if os.name == "nt" else ' "new" C:\\Users')
    wheel = write_wheel(tmp_path / folder, files=library_files())
    output = subprocess.check_output([python, "-c", INSTALL_BY_HAND, wheel], cwd=tmp_path)
    outcome = json.loads(output.splitlines()[-1])
    assert problem in outcome["problem"]
    assert (outcome["panels"], outcome["advice"]) == ([True] * 3, [])
    assert {Path(file).is_relative_to(home) for file in outcome["files"]} == {True}


@pytest.mark.packaging
def test_the_built_extension_detects_from_its_installed_tree(tmp_path):
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    }
    build, install = tmp_path / "build", tmp_path / "install"
    definitions = {
        "Slicer_DIR": HERE / "cmake_stand_in",
        "STAND_IN_PYTHON": sys.executable,
        "pybind11_DIR": pybind11.get_cmake_dir(),
        "CMAKE_BUILD_TYPE": "Release",
    }
    for arguments in (
        [
            "-G",
            "Ninja",
            "-S",
            HERE.parents[1],
            "-B",
            build,
            *(f"-D{k}={v}" for k, v in definitions.items()),
        ],
        ["--build", build],
        ["--install", build, "--prefix", install],
    ):
        subprocess.run(["cmake", *arguments], env=environment, check=True)
    assert [path.name for path in install.iterdir()] == ["lib"]
    registered = (build / "LandmarkDetector" / "CTestTestfile.cmake").read_text()
    assert {
        name: "--no-main-window" in command
        for name, command in re.findall(r"add_test\(\W*py_(\w+)(.*)", registered)
    } == {prefix + name: bool(prefix) for name in NAMES for prefix in ("", "nomainwindow_")}

    for tree in (build, install):
        modules = tree / "lib" / "Slicer-5.12" / "qt-scripted-modules"
        # Without `site`, the editable install's import hook is not there to help.
        path = [modules, HERE, *SITE_PACKAGES]
        environment |= {
            "PYTHONPATH": os.pathsep.join(map(str, path)),
            "LANDMARK_DETECTOR_MODULES": str(modules),
        }
        script = (
            "from stand_in.application import Application; app = Application()\n"
            "panel = app.open_module('LandmarkDetector').panel\n"
            "from LandmarkDetectorLib.sample_data import register_sample_data as register\n"
            "register(); import SampleData; SampleData.downloadSample('CardiacShortAxisAverage')\n"
            "panel.ui.detectButton.click(); print(panel.ui.messageLabel.text)\n"
            "import pictorial_structures._core as a, stratified_forest._core as b\n"
            "import landmark_detector as c\n"
            "print(a.__file__, b.__file__, c.__file__)"
        )
        output = subprocess.check_output(
            [sys.executable, "-S", "-c", script], env=environment, cwd=tmp_path, text=True
        )
        assert "6 found." in output
        assert output.count(str(modules)) == 3
