"""The `intrinlab` command."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from intrinlab.errors import Error
from intrinlab.extras import require


def _lessons() -> list[Path]:
    """A wheel holds them inside the package. An editable install reads the clone's own."""
    package = Path(__file__).parent
    packaged = sorted(package.glob("lessons/*.ipynb"))
    return packaged or sorted(package.parent.glob("notebooks/*.ipynb"))


def _copy_missing(lessons: list[Path], folder: Path) -> int:
    """Copy the lessons that `folder` lacks, and return how many those were."""
    folder.mkdir(parents=True, exist_ok=True)
    missing = [lesson for lesson in lessons if not os.path.lexists(folder / lesson.name)]
    for lesson in missing:
        # Half a lesson, left by a full disk or an interrupt, would pass for the user's edit.
        partial = folder / f".{lesson.name}.partial"
        partial.write_bytes(lesson.read_bytes())
        partial.rename(folder / lesson.name)
    return len(missing)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("intrinlab", description="A lab for hardware intrinsics.")
    lab = parser.add_subparsers(required=True, dest="command").add_parser(
        "lab",
        help="open the lessons",
        description="Copy the lessons to a folder, and open JupyterLab on the first. A file that "
        "is already there is never replaced: delete it to get a fresh copy.",
    )
    lab.add_argument(
        "folder", metavar="DIR", nargs="?", default="intrinlab-lessons", help="default: %(default)s"
    )
    lab.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")
    return parser


def main(argv: list[str] | None = None) -> None:
    options, lessons = _parser().parse_args(argv), _lessons()
    folder = Path(options.folder).expanduser().absolute()
    try:
        copied = _copy_missing(lessons, folder)
    except OSError as error:
        sys.exit(f"intrinlab: DIR '{folder}' cannot hold the lessons: {error.strerror}")
    kept = len(lessons) - copied
    print(f"Lessons in {folder}: {copied} copied, {kept} already there and left alone.", flush=True)
    if options.copy_only:
        return
    try:
        jupyterlab = require("jupyterlab.labapp", "lab")
    except Error as error:
        sys.exit(f"intrinlab: to open them, {error}")
    os.chdir(folder)
    jupyterlab.main([lessons[0].name])
