"""Finding the files that come with the product."""

from pathlib import Path

MODEL_SUFFIX = ".ldmodel"


def resource(*parts: str) -> Path:
    """A path under Resources: beside the package once installed, at the top of a checkout."""
    package = Path(__file__).resolve().parents[1]
    installed = package / "Resources"
    return (installed if installed.is_dir() else package.parents[1] / "Resources").joinpath(*parts)


def built_in_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(resource("Models").glob(f"*{MODEL_SUFFIX}"))}
