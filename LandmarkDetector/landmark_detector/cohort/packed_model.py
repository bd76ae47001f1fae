"""A model that can go to other processes."""

import tempfile
from functools import cached_property
from os import PathLike
from pathlib import Path

from landmark_detector.cohort.records import ModelIdentity
from landmark_detector.core.errors import naming
from landmark_detector.detection.model import Model
from landmark_detector.detection.model_file import model_from_bytes, read_model_file, save_model
from landmark_detector.io.atomic import scratch_folder

_UNNAMED = "model"


class PackedModel:
    """It travels as its file's bytes, which are smaller and are checked on arrival."""

    def __init__(self, given: Model | str | PathLike[str]) -> None:
        if isinstance(given, Model):
            name: str | PathLike[str] = _UNNAMED
            self._bytes, self.model = _bytes_of(given), given
        else:
            name, self._bytes = given, read_model_file(given)
        with naming(name):
            self.identity = ModelIdentity.of(name, self._bytes, self.model)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "model"}

    @cached_property
    def model(self) -> Model:
        return model_from_bytes(self._bytes)


def _bytes_of(model: Model) -> bytes:
    with scratch_folder(Path(tempfile.gettempdir()), 0o700) as folder:
        save_model(model, path := folder / _UNNAMED)
        return path.read_bytes()
