import json
import re
import runpy
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
TOOL = runpy.run_path(str(ROOT / "tools" / "publish.py"))
WRITTEN = ("CMakeLists.txt", "LandmarkDetector.json")
GITHUB = "https://github.com/OWNER/SlicerLandmarkDetector"


@pytest.fixture
def clone(tmp_path):
    for name in (*WRITTEN, *TOOL["PICTURES"].values()):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    return tmp_path


def contents(clone):
    return [(clone / name).read_bytes() for name in WRITTEN]


def publish(clone, *arguments):
    TOOL["main"](arguments, clone)
    cmake, entry = contents(clone)
    return dict(re.findall(r'set\(EXTENSION_(\w+) "(.*)"\)', cmake.decode())), json.loads(entry)


@pytest.mark.parametrize("address", [GITHUB, f"{GITHUB}/", f"{GITHUB}.git"])
def test_publishing_writes_literal_addresses_and_a_git_entry(address, clone, capsys):
    before = json.loads(contents(clone)[1])
    settings, entry = publish(clone, address)
    raw = "https://raw.githubusercontent.com/OWNER/SlicerLandmarkDetector/main"
    assert settings["HOMEPAGE"] == GITHUB
    assert settings["ICONURL"] == f"{raw}/Resources/Icons/LandmarkDetector.png"
    assert settings["SCREENSHOTURLS"] == f"{raw}/docs/images/detect.jpg"
    assert entry == before | {"scm_type": "git", "scm_url": f"{GITHUB}.git", "scm_revision": "main"}
    assert b"\r" not in contents(clone)[1]
    assert "3d-slicer-extension" in capsys.readouterr().out


def test_a_project_can_move_to_another_host_and_back(clone, capsys):
    publish(clone, GITHUB)
    first = contents(clone)
    capsys.readouterr()
    page = "https://git.example.org/lab/tools/SlicerLandmarks"
    settings, entry = publish(clone, page, "--revision", "5.12", "--files", f"{page}/raw/5.12/")
    assert settings["SCREENSHOTURLS"] == f"{page}/raw/5.12/docs/images/detect.jpg"
    assert (entry["scm_url"], entry["scm_revision"]) == (f"{page}.git", "5.12")
    assert "topic" not in capsys.readouterr().out
    publish(clone, GITHUB)
    assert contents(clone) == first


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["https://github.com/OWNER/LandmarkDetector"], "must start with Slicer"),
        (["https://github.com/OWNER/slicerLandmarkDetector"], "must start with Slicer"),
        (["git@github.com:OWNER/SlicerLandmarkDetector.git"], "https://HOST/PATH"),
        ([GITHUB.replace("https", "http")], "https://HOST/PATH"),
        ([GITHUB.replace("//", "//me@")], "no user name"),
        ([f"{GITHUB}?tab=readme"], "query"),
        ([f"{GITHUB}/tree/main"], "OWNER/NAME"),
        ([GITHUB, "--revision", "my branch"], "branch or tag"),
        (["https://git.example.org/lab/SlicerLandmarks"], "--files"),
        ([GITHUB, "--files", "docs"], "https://HOST/PATH"),
    ],
)
def test_a_bad_address_is_refused_in_one_line_and_changes_nothing(arguments, reason, clone):
    before = contents(clone)
    with pytest.raises(SystemExit, match=rf"\AError: .*{reason}.*\Z"):
        publish(clone, *arguments)
    assert contents(clone) == before


def test_a_missing_screenshot_is_refused(clone):
    (clone / "docs/images/detect.jpg").unlink()
    with pytest.raises(SystemExit, match=r"detect\.jpg, which is missing"):
        publish(clone, GITHUB)
