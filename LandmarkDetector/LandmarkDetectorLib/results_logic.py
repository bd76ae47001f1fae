"""What Landmark Detector and Landmark Trainer both do with a results folder."""

from os import PathLike

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from landmark_detector.background import jobs
from landmark_detector.cohort.exporting import ExportSummary, export_cohort
from LandmarkDetectorLib.job import Job

PathName = str | PathLike[str]


class ResultsLogic(ScriptedLoadableModuleLogic):
    def start_adding_reviewed(self, results: PathName, dataset: PathName) -> Job:
        return Job(jobs.add_to_dataset, output=results, dataset=dataset)

    def export_results(
        self, results: PathName, path: PathName, dataset: PathName | None = None
    ) -> ExportSummary:
        """As .tps, MorphoJ .txt or a wide .csv; also the data set's cases that the results lack."""
        return export_cohort(results, path, dataset)
