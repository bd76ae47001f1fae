import os
import subprocess
import sys
from pathlib import Path

import pytest
import SimpleITK as sitk

import landmark_detector
from landmark_detector.core.resources import resource
from phantoms import write_dataset


@pytest.fixture(scope="session")
def stack_dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("stacks"), range(16))


@pytest.fixture(scope="session")
def stack_model(stack_dataset):
    settings = landmark_detector.Settings().scaled(0.08)
    return landmark_detector.train(landmark_detector.load_dataset(stack_dataset), settings)


@pytest.fixture(scope="session")
def stack_model_file(stack_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "balls.ldmodel"
    landmark_detector.save_model(stack_model, path)
    return path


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
