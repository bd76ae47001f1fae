"""Turn the download of the ISBI 2015 cephalometric challenge into data sets.

python tools/isbi_dataset.py DOWNLOAD OUTPUT

OUTPUT gets train/, test1/ and test2/. Each point is the mean of the two doctors' points.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path

import numpy as np

from landmark_detector import LandmarkError, load_description
from landmark_detector.core.errors import naming
from landmark_detector.core.landmark import pin_at
from landmark_detector.io.atomic import staged_files
from landmark_detector.io.markups import write_markups
from landmark_detector.io.point_lists import read_text
from landmark_detector.io.point_numbers import fields_of, position_of
from stratified_forest.arrays import Array

PIXEL_MM = 0.1
PARTS = {"TrainingData": "train", "Test1Data": "test1", "Test2Data": "test2"}
DOCTORS = ("400_junior", "400_senior")
TEMPLATE = "cephalogram"


def folder_named(name: str, download: Path) -> Path | None:
    """The archives unpack to different depths."""
    return min((path for path in download.rglob(name) if path.is_dir()), default=None)


def read_pixels(path: Path, count: int) -> Array:
    """The lines after the points hold the doctor's diagnoses."""
    with naming(path):
        if not path.is_file():
            raise LandmarkError("no such file")
        lines = read_text(path).splitlines()[:count]
        points = [position_of(fields_of(line), 2) for line in lines]
        if len(placed := [point for point in points if point is not None]) < count:
            raise LandmarkError(f"it has {len(placed)} points, and {count} are needed")
    return np.array(placed)


def convert(download: Path, output: Path) -> dict[str, int]:
    """How many films each data set got."""
    labels = list(load_description(TEMPLATE).definitions)
    doctors = [own for name in DOCTORS if (own := folder_named(name, download))]
    parts = {
        part: sorted(folder.glob("[!.]*.bmp"))
        for name, part in PARTS.items()
        if (folder := folder_named(name, download))
    }
    if len(doctors) < len(DOCTORS) or not any(parts.values()):
        raise LandmarkError(f"{download}: unpack both RawImage and AnnotationsByMD here")
    if output.exists() and any(output.iterdir()):
        raise LandmarkError(f"{output}: the folder is not empty")
    with staged_files(output) as stage:
        for part, films in parts.items():
            images, landmarks = stage / part / "images", stage / part / "landmarks"
            images.mkdir(parents=True)
            landmarks.mkdir()
            about = {"template": TEMPLATE, "spacing_mm": PIXEL_MM}
            (stage / part / "dataset.json").write_text(json.dumps(about))
            for film in films:
                pixels = [read_pixels(own / f"{film.stem}.txt", len(labels)) for own in doctors]
                points = map(pin_at, labels, PIXEL_MM * np.mean(pixels, axis=0))
                write_markups(landmarks / f"{film.stem}.mrk.json", points)
                shutil.copyfile(film, images / film.name)
    return {part: len(films) for part, films in parts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("download", type=Path, help="holds RawImage and AnnotationsByMD")
    parser.add_argument("output", type=Path, help="a new folder")
    arguments = parser.parse_args()
    try:
        counts = convert(arguments.download, arguments.output)
    except (LandmarkError, OSError) as error:
        sys.exit(f"Error: {error}")
    for part, count in counts.items():
        print(f"{arguments.output / part}: {count} films")


if __name__ == "__main__":
    main()
