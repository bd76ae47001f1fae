"""Write the repository's public address where Slicer's Extensions Index looks for it.

python tools/publish.py https://github.com/OWNER/SlicerLandmarkDetector

This changes CMakeLists.txt and the catalog entry, and uses no network.
"""

import argparse
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENTRY = "LandmarkDetector.json"
PICTURES = {
    "ICONURL": "Resources/Icons/LandmarkDetector.png",
    "SCREENSHOTURLS": "docs/images/detect.jpg",
}
# No character that means something to CMake, and no place for a password.
_PART = r"[A-Za-z0-9_~%+-][A-Za-z0-9_.~%+-]*"
_ADDRESS = re.compile(rf"https://(?P<host>[A-Za-z0-9.-]+(:[0-9]+)?)(?P<path>(/{_PART})+)/?")


class Refusal(Exception):
    """Its text is for the user."""


def split_address(address: str) -> tuple[str, str]:
    """The host and the path."""
    if not (match := _ADDRESS.fullmatch(address)):
        raise Refusal("an address must look like https://HOST/PATH, with no user name or query")
    return match["host"].lower(), match["path"]


def locate(address: str, revision: str, files: str | None) -> tuple[str, str]:
    """The repository's page, and where its raw files are served."""
    host, path = split_address(address)
    path = path.removesuffix(".git")
    if host == "www.github.com":
        host = "github.com"
    if host == "github.com" and path.count("/") != 2:
        raise Refusal("a repository on GitHub is https://github.com/OWNER/NAME, and no more")
    if not (name := path.rpartition("/")[2]).startswith("Slicer"):
        raise Refusal(
            f"the Index refuses the repository name {name}, which must start with Slicer; "
            "rename it to SlicerLandmarkDetector"
        )
    if not re.fullmatch(rf"{_PART}(/{_PART})*", revision):
        raise Refusal(f"{revision!r} cannot serve as a branch or tag in an address")
    if files:
        files = "https://" + "".join(split_address(files))
    elif host == "github.com":
        files = f"https://raw.githubusercontent.com{path}/{revision}"
    else:
        raise Refusal(f"say with --files where {host} serves the repository's raw files")
    return f"https://{host}{path}", files


def write_addresses(root: Path, page: str, files: str, revision: str) -> None:
    values = {"HOMEPAGE": page}
    for name, picture in PICTURES.items():
        if not (root / picture).is_file():
            raise Refusal(f"the Index downloads {picture}, which is missing")
        values[name] = f"{files}/{picture}"
    cmake = (root / "CMakeLists.txt").read_text(encoding="utf-8")
    for name, value in values.items():
        cmake, count = re.subn(rf'(?<=set\(EXTENSION_{name} ")[^"]*', value, cmake)
        if count != 1:
            raise Refusal(f"CMakeLists.txt must set EXTENSION_{name} once, on one line")
    entry = json.loads((root / ENTRY).read_text(encoding="utf-8"))
    entry |= {"scm_type": "git", "scm_url": f"{page}.git", "scm_revision": revision}
    texts = {"CMakeLists.txt": cmake, ENTRY: json.dumps(entry, indent=2, sort_keys=True) + "\n"}
    for name, text in texts.items():
        # The Index refuses Windows' line endings.
        (root / name).write_text(text, encoding="utf-8", newline="\n")


def main(arguments: Sequence[str], root: Path = ROOT) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("address", help="of the public git repository")
    parser.add_argument("--revision", default="main", help="the branch or tag to build (main)")
    parser.add_argument("--files", help="where that revision's raw files are, if not on GitHub")
    options = parser.parse_args(arguments)
    try:
        page, files = locate(options.address, options.revision, options.files)
        write_addresses(root, page, files, options.revision)
    except Refusal as refusal:
        sys.exit(f"Error: {refusal}.")
    print(f"Wrote CMakeLists.txt and {ENTRY}. The Index also checks that:")
    print(f"- {page} is public, and its revision {options.revision} has these changes")
    if page.startswith("https://github.com/"):
        print("- the repository has the GitHub topic 3d-slicer-extension")
    print("- a clone, with its history, has a LICENSE and is at most 100 MB")
    print(f"Then add {ENTRY} to Slicer/ExtensionsIndex in a pull request.")


if __name__ == "__main__":
    main(sys.argv[1:])
