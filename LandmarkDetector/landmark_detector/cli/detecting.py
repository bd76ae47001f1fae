"""The commands that use a model."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from landmark_detector.cli import options
from landmark_detector.cli.terminal import Terminal, landmark_table
from landmark_detector.corrections import read_pins
from landmark_detector.errors import LandmarkError
from landmark_detector.files.model_file import load_model
from landmark_detector.files.scans import case_name, read_scan
from landmark_detector.output_folder import OutputFolder
from landmark_detector.resources import built_in_models, resource


@click.command()
@click.option("--model", "name", type=click.Choice(list(built_in_models())), default="cardiac-sax")
@click.option("--output", default="landmark-demo", type=options.PATH, metavar="DIR")
@options.maps
@click.pass_obj
def demo(terminal: Terminal, name: str, output: Path, maps: bool) -> None:
    """Run a built-in model on a small scan that comes with the program."""
    scan = resource("Demo", f"{name}.nii.gz")
    result = load_model(name).detect(scan)
    folder, case = OutputFolder(output), case_name(scan)
    folder.add(case, result, maps=maps)
    terminal.say(
        "The demo scan is no one person's: it is an average of aligned training scans, "
        "turned and scaled.\n"
    )
    terminal.say(landmark_table(result.landmarks))
    terminal.say(f"\nScan:    {scan}")
    terminal.say(f"Points:  {folder.markups_path(case)} and {folder.table_path}")
    terminal.say(f"Picture: {folder.picture_path(case)}")


@click.command()
@click.pass_obj
def models(terminal: Terminal) -> None:
    """List the built-in models."""
    for name, path in built_in_models().items():
        model = load_model(name)
        terminal.define(name, model.description, zip(model.labels, model.definitions, strict=True))
        terminal.say(f"  Card, with terms of use and limits: {path.with_suffix('.md')}")


@click.command()
@click.argument("scans", nargs=-1, required=True, type=options.PATH, metavar="SCAN...")
@options.model
@options.folder
@options.maps
@click.option(
    "--pins", type=options.PATH, metavar="MARKUPS", help="Hold these points; solve for the rest."
)
@options.threads
@click.pass_obj
def detect(
    terminal: Terminal,
    scans: Sequence[Path],
    model_name: str,
    output: Path,
    maps: bool,
    pins: Path | None,
    threads: int | None,
) -> None:
    """Find landmarks in NIfTI, NRRD or MetaImage scans."""
    # Some file systems ignore letter case.
    name, count = Counter(case_name(path).casefold() for path in scans).most_common(1)[0]
    if count > 1:
        raise LandmarkError(
            f"{count} scans have the case name {name!r}; their results would collide"
        )
    if pins and len(scans) > 1:
        raise LandmarkError("--pins holds one scan's points, so give one scan")
    model, folder = load_model(model_name), OutputFolder(output)
    failures = 0
    terminal.start("Detecting", len(scans))
    for path in scans:
        case = case_name(path)
        try:
            scan = read_scan(path)
            held = read_pins(pins, case, scan.grid) if pins else []
            if pins and not held:
                terminal.warn(f"{pins} has no point that a person placed or moved")
            result = model.detect(scan, pins=held, threads=threads)
            folder.add(case, result, maps=maps)
        except LandmarkError as error:
            failures += 1
            terminal.error(str(error))
        else:
            counts = Counter(point.status for point in result.landmarks)
            tally = ", ".join(f"{count} {status}" for status, count in counts.items())
            terminal.say(" ".join([f"{folder.markups_path(case)}: {tally}.", *result.messages]))
        terminal.advance()
    if failures:
        if len(scans) > 1:
            terminal.note(f"{failures} of {len(scans)} scans failed.")
        sys.exit(1)


COMMANDS = (demo, models, detect)
