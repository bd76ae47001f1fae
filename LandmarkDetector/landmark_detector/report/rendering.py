"""The pages' templates. Everything that is put into them is escaped."""

from importlib.resources import files

import jinja2


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["number"] = lambda x: "" if x is None else f"{x:#.3g}".rstrip(".")
    environment.filters["share"] = lambda x: "" if x is None else f"{x:.1%}"
    return environment.from_string(files(__package__).joinpath(name).read_text(encoding="utf-8"))
