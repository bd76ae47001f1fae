"""What Landmark Trainer does, for its panel and for scripts. It needs no window."""

from pathlib import Path
from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from landmark_detector.background import jobs
from LandmarkDetectorLib import annotation, volumes
from LandmarkDetectorLib.detector_logic import PathName
from LandmarkDetectorLib.job import Job


class LandmarkTrainerLogic(ScriptedLoadableModuleLogic):
    def list_from_template(self, volume: Any, template: str = "") -> Any:
        """A markups node with an unplaced point for each of the template's landmarks, if any."""
        definitions = annotation.template_definitions(template) if template else {}
        return annotation.start_list(volume, definitions)

    def list_from_dataset(self, volume: Any, dataset: PathName) -> Any:
        return annotation.start_list(volume, annotation.dataset_definitions(Path(dataset)))

    def list_from_model(self, volume: Any, model: PathName) -> tuple[Any, tuple[str, ...]]:
        """A list that a model has filled in, for a person to check, and the model's messages."""
        return annotation.start_from_model(volume, str(model))

    def add_case(
        self,
        dataset: PathName,
        volume: Any,
        points: Any,
        name: str | None = None,
        *,
        overwrite: bool = False,
        is_checked: bool = False,
    ) -> int:
        """How many points were added. `is_checked` is a person's word that all are right."""
        name = volumes.required(volume).GetName() if name is None else name
        return annotation.add_to_dataset(
            Path(dataset), name, volume, points, overwrite=overwrite, is_checked=is_checked
        )

    def start_checking(self, dataset: PathName) -> Job:
        return Job(jobs.check, dataset=dataset)

    def train(self, dataset: PathName, output: PathName | None = None, effort: float = 1) -> Path:
        """The model's file, by default a new one under the data set's `models/`."""
        return Path(self.start_training(dataset, output, effort).wait()["output"])

    def start_training(
        self, dataset: PathName, output: PathName | None = None, effort: float = 1
    ) -> Job:
        """Its result holds the validation figures, and the file as "output"."""
        output = output or annotation.new_model_path(Path(dataset))
        return Job(jobs.train_model, dataset=dataset, output=output, effort=effort)
