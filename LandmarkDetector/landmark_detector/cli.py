"""The `landmark-detector` command."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import click

from landmark_detector import __version__
from landmark_detector.anatomy import FrameKind
from landmark_detector.dataset import load_dataset
from landmark_detector.errors import LandmarkError
from landmark_detector.evaluation import MISSED_MM, evaluate
from landmark_detector.files.atomic import check_writable
from landmark_detector.files.model_file import load_model, save_model
from landmark_detector.files.scans import case_name
from landmark_detector.output_folder import OutputFolder
from landmark_detector.resources import built_in_models, resource
from landmark_detector.terminal import (
    Terminal,
    landmark_table,
    native_chatter_hidden,
    patch_table,
    summary_table,
)
from landmark_detector.training.settings import PRESETS, Method, PictorialSettings
from landmark_detector.training.train import train


class _Between(click.FloatRange):
    """Unlike its base, this refuses "nan"."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if number == number else self.fail("that is not a number", param, ctx)


_PATH = click.Path(path_type=Path, readable=False)
_model = click.option(
    "--model", "model_name", required=True, metavar="NAME_OR_FILE", help="See `models`."
)
_folder = click.option(
    "--output", required=True, type=_PATH, metavar="DIR", help="Results go here."
)
_maps = click.option("--maps", is_flag=True, help="Also write the maps behind the points.")
_threads = click.option("--threads", type=click.IntRange(1, 1024), help="[default: all cores]")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__)
@click.pass_context
def commands(context: click.Context) -> None:
    """Find anatomical landmarks in 3D scans. For research; not a medical device."""
    context.obj = context.with_resource(Terminal())


@commands.command("demo")
@click.option("--model", "name", type=click.Choice(list(built_in_models())), default="cardiac-sax")
@click.option(
    "--output", default="landmark-demo", type=_PATH, metavar="DIR", help="Results go here."
)
@_maps
@click.pass_obj
def demo_command(terminal: Terminal, name: str, output: Path, maps: bool) -> None:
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


@commands.command("models")
@click.pass_obj
def models_command(terminal: Terminal) -> None:
    """List the built-in models."""
    for name, path in built_in_models().items():
        model = load_model(name)
        terminal.say(f"{name}: {model.description}")
        for label, definition in zip(model.labels, model.definitions, strict=True):
            terminal.say(f"  {label}: {definition}")
        terminal.say(f"  Card, with terms of use and limits: {path.with_suffix('.md')}")


@commands.command("detect")
@click.argument("scans", nargs=-1, required=True, type=_PATH, metavar="SCAN...")
@_model
@_folder
@_maps
@_threads
@click.pass_obj
def detect_command(
    terminal: Terminal,
    scans: Sequence[Path],
    model_name: str,
    output: Path,
    maps: bool,
    threads: int | None,
) -> None:
    """Find landmarks in NIfTI, NRRD or MetaImage scans."""
    # Some file systems ignore letter case.
    name, count = Counter(case_name(scan).casefold() for scan in scans).most_common(1)[0]
    if count > 1:
        raise LandmarkError(
            f"{count} scans have the case name {name!r}; their results would collide"
        )
    model, folder = load_model(model_name), OutputFolder(output)
    failures = 0
    terminal.start("Detecting", len(scans))
    for scan in scans:
        case = case_name(scan)
        try:
            result = model.detect(scan, threads=threads)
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


@commands.command("train")
@click.argument("dataset", type=_PATH)
@click.option(
    "--output", required=True, type=_PATH, metavar="FILE", help="The model file to write."
)
@click.option("--method", type=click.Choice(get_args(Method)), default="auto")
@click.option(
    "--scales",
    default="anisotropic",
    metavar="KIND_OR_MM",
    help="Patch scales of a pictorial structure: shared, isotropic, anisotropic, or one size.",
)
@click.option(
    "--measure",
    default="C1",
    help="Chooses those scales: a measure, C1 to C3, or a list with commas.",
)
@click.option("--preset", type=click.Choice(list(PRESETS)), default="default")
@click.option("--description", type=_PATH, metavar="FILE", help="Read this as the dataset.json.")
@click.option("--frame", type=click.Choice(get_args(FrameKind)), help="[default: from the scans]")
@click.option("--effort", type=_Between(0.01, 10), default=1.0, help="Scales the samples.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0)
@_threads
@click.pass_obj
def train_command(
    terminal: Terminal,
    dataset: Path,
    output: Path,
    method: Method,
    scales: str,
    measure: str,
    preset: str,
    description: Path | None,
    frame: FrameKind | None,
    effort: float,
    seed: int,
    threads: int | None,
) -> None:
    """Train a model on a folder of scans and their markups."""
    cases = load_dataset(dataset, description)
    if output.is_dir():
        raise LandmarkError(f"{output} is a folder; --output names the model file")
    check_writable(output.parent)
    settings = replace(PRESETS[preset].scaled(effort), frame_kind=frame, seed=seed)
    if method == "pictorial" and settings.method == "forest":
        raise LandmarkError(f"the preset {preset} is a forest")
    if method != "auto":
        settings = replace(settings, method=method)
    settings = replace(settings, pictorial=PictorialSettings.parse(scales, measure))
    model = train(cases, settings, threads=threads, progress=terminal)
    save_model(model, output)
    if "patches" in model.training:
        terminal.say(patch_table(model.labels, model.training["patches"]))
    terminal.say("Each training scan, by the trees that never saw its subject:")
    terminal.say(summary_table(model.training["validation"]))
    terminal.say(f"Model: {output}")


@commands.command("evaluate")
@click.argument("dataset", type=_PATH)
@_model
@_folder
@click.option(
    "--missed-mm",
    type=_Between(0, 1e4),
    default=MISSED_MM,
    help="The error counted for a landmark that is not reported.",
)
@_threads
@click.pass_obj
def evaluate_command(
    terminal: Terminal,
    dataset: Path,
    model_name: str,
    output: Path,
    missed_mm: float,
    threads: int | None,
) -> None:
    """Measure a model's errors on scans with known landmarks."""
    model, cases = load_model(model_name), load_dataset(dataset)
    evaluation = evaluate(model, cases, missed_mm=missed_mm, threads=threads, progress=terminal)
    evaluation.write(output)
    terminal.say(summary_table(evaluation.summary()))
    terminal.say(f"Tables: {output}")


def main(arguments: Sequence[str] | None = None) -> None:
    with native_chatter_hidden():
        try:
            commands(arguments, prog_name="landmark-detector")
        except (LandmarkError, OSError, MemoryError) as error:
            Terminal().error("out of memory" if isinstance(error, MemoryError) else str(error))
            sys.exit(1)
