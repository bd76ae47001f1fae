"""The long jobs that panels give to a `Worker`. Arguments and answers are plain JSON."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from landmark_detector.cohort.review import add_reviewed
from landmark_detector.cohort.run import detect_cohort
from landmark_detector.dataset import load_dataset
from landmark_detector.files.atomic import check_writable
from landmark_detector.files.model_file import save_model
from landmark_detector.progress import Progress
from landmark_detector.training.settings import Settings
from landmark_detector.training.train import check_dataset, train


def check(progress: Progress, dataset: str) -> dict[str, Any]:
    cases = load_dataset(dataset)
    check_dataset(cases, progress=progress)
    return {"cases": len(cases.cases), "labels": list(cases.labels)}


def train_model(progress: Progress, dataset: str, output: str, effort: float) -> dict[str, Any]:
    cases = load_dataset(dataset)
    check_writable(Path(output).parent)
    model = train(cases, Settings().scaled(effort), progress=progress)
    progress.start("Saving", 1)
    save_model(model, output)
    return {**model.training["validation"], "output": output}


def detect_all(progress: Progress, model: str, scans: str, output: str) -> dict[str, Any]:
    return asdict(detect_cohort(model, [scans], output, pictures=False, progress=progress))


def add_to_dataset(progress: Progress, output: str, dataset: str) -> dict[str, Any]:
    return {"added": add_reviewed(output, dataset, progress)}
