"""The `landmark-detector` command."""

import io
import sys
from collections.abc import Sequence

import click

from landmark_detector import __version__
from landmark_detector.cli import applying, detecting, exporting, learning
from landmark_detector.cli.terminal import Terminal, native_chatter_hidden
from landmark_detector.core.errors import LandmarkError


@click.group(
    commands=[*detecting.COMMANDS, *learning.COMMANDS, *applying.COMMANDS, *exporting.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__)
@click.pass_context
def commands(context: click.Context) -> None:
    """Find anatomical landmarks in 3D scans. For research; not a medical device."""
    context.obj = context.with_resource(Terminal())


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for labels that the terminal lacks
    with native_chatter_hidden():
        try:
            commands(arguments, prog_name="landmark-detector")
        except (LandmarkError, OSError, MemoryError) as error:
            Terminal().fail("out of memory" if isinstance(error, MemoryError) else str(error))
            sys.exit(1)
