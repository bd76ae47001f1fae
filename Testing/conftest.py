import os
import subprocess
import sys
from pathlib import Path

import pytest
import SimpleITK as sitk
from filelock import FileLock

import landmark_detector
from landmark_detector.core.resources import resource
from phantoms import write_dataset


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Gives the path of a file or folder that only the first of the tests' processes makes."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder

    def path_of(name, make):
        with FileLock(folder / f"{name}.lock"):
            if not (folder / name).exists():
                make(folder / name)
        return folder / name

    return path_of


@pytest.fixture(scope="session")
def stack_dataset(made_once):
    return made_once("stacks", lambda folder: write_dataset(folder, range(16)))


@pytest.fixture(scope="session")
def stack_model_file(stack_dataset, made_once):
    def make(path):
        settings = landmark_detector.Settings().scaled(0.08)
        model = landmark_detector.train(landmark_detector.load_dataset(stack_dataset), settings)
        landmark_detector.save_model(model, path)

    return made_once("balls.ldmodel", make)


@pytest.fixture(scope="session")
def stack_model(stack_model_file):
    return landmark_detector.load_model(stack_model_file)


@pytest.fixture(scope="session")
def cardiac_model():
    return landmark_detector.load_model("cardiac-sax")


@pytest.fixture
def demo_image():
    return sitk.ReadImage(resource("Demo", "cardiac-sax.nii.gz"))


@pytest.fixture(scope="session")
def real_data():
    return Path(os.environ["LANDMARK_DETECTOR_DATA"])


@pytest.fixture
def command(tmp_path):
    """Runs the command line in a process of its own, so that native output is seen too."""

    def run(*arguments):
        program = [sys.executable, "-m", "landmark_detector", *map(str, arguments)]
        return subprocess.run(program, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run
