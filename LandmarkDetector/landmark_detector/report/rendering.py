"""The pages' templates. Everything that is put into them is escaped."""

from functools import cache
from importlib.resources import files
from pathlib import Path

import jinja2

_OPENING_LINES = 8


def is_page(path: Path, name: str) -> bool:
    """Whether the file opens as this template's pages always have, whatever their title."""
    with path.open(encoding="utf-8") as file:
        there = [file.readline().strip() for _ in range(_OPENING_LINES)]
    ours = files(__package__).joinpath(name).read_text(encoding="utf-8").splitlines()
    return all(a == b.strip() or "<title>" in b for a, b in zip(there, ours, strict=False))


@cache
def template(name: str) -> jinja2.Template:
    loader = jinja2.FunctionLoader(lambda own: files(__package__).joinpath(own).read_text("utf-8"))
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["number"] = lambda x: "" if x is None else f"{x:#.3g}".rstrip(".")
    environment.filters["share"] = lambda x: "" if x is None else f"{x:.1%}"
    return environment.get_template(name)
