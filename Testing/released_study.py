"""What release 0.1.0 made of four phantoms with the model format1-stack, as balls.ldmodel.

released/study holds the scans, a results folder, a data set and a saved scene. The case "untouched"
is as it was detected, and the others have edits that stand for a person's. The records' paths were
shortened to /study, so the folder is also one that has moved, and its one picture was shrunk.
"""

import shutil
from dataclasses import replace
from pathlib import Path

from landmark_detector import load_model, save_model

RELEASED = Path(__file__).parent / "released"
MODEL = "balls.ldmodel"


def copy_study(folder):
    shutil.copytree(RELEASED / "study", folder, dirs_exist_ok=True)
    shutil.copy(RELEASED / "models" / "format1-stack.ldmodel", folder / MODEL)
    return folder


def retrain(study, model):
    """Put this model in the old one's place, with the same measurements but wider margins."""
    old = load_model(RELEASED / "models" / "format1-stack.ldmodel")
    wider = tuple(replace(own, widening=3 * own.widening) for own in old.measurements)
    # The balls' errors are independent, so whether a new model lets pins move them is chance.
    uncertainty = replace(model.uncertainty, correlation=old.uncertainty.correlation)
    save_model(replace(model, measurements=wider, uncertainty=uncertainty), study / MODEL)
    return load_model(study / MODEL)
