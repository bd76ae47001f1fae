"""The files of a report, which replace only an earlier report."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path

from landmark_detector.io.ownership import Outputs
from landmark_detector.report.rendering import is_page

PAGE = "report.html"
FILES = (PAGE, "errors.csv", "summary.csv", "summary.json")
_ONE_WRITE_SECONDS = 2


def report_outputs(folder: Path, about: Sequence[str | Path]) -> Outputs:
    return Outputs(folder, about, recognises=_is_of_a_report)


def _is_of_a_report(path: Path) -> bool:
    """Release 0.1.0 left no marks, but wrote the four together and in one form."""
    files = [path.with_name(name) for name in FILES]
    if not all(file.is_file() for file in files) or not is_page(files[0], "page.html"):
        return False
    if path.stat().st_mtime > min(file.stat().st_mtime for file in files) + _ONE_WRITE_SECONDS:
        return False
    text = path.read_bytes().decode()
    if path.suffix == ".json":
        return text.splitlines() == json.dumps(json.loads(text), indent=2).splitlines()
    if path.suffix == ".csv":
        widths = set(map(len, csv.reader(text.splitlines())))
        is_ours = text.startswith(("case,frame,label,", "kind,name,points,"))
        return is_ours and len(widths) == 1 and text.count("\n") == text.count("\r\n")
    return True
