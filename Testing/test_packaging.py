import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.packaging
ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_runs_when_installed_outside_the_checkout(source, tmp_path):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        pip_wheel = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps"]
        subprocess.run([*pip_wheel, "--wheel-dir", tmp_path, ROOT], check=True)
        [requirement] = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env", with_pip=True)
    programs = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    subprocess.run([programs / "pip", "install", "--quiet", requirement], check=True)

    output = subprocess.check_output(
        [programs / "landmark-detector", "demo"], cwd=tmp_path, text=True
    )

    assert str(tmp_path / "env") in output
    results = tmp_path / "landmark-demo" / "cardiac-sax"
    assert (results / "landmarks.csv").read_text().count(",found,") == 6
    assert (results / "cardiac-sax.png").exists()
