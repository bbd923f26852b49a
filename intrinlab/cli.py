"""The `intrinlab` command, which hands out the lessons and the manual, and opens JupyterLab."""

from __future__ import annotations

import argparse
import hashlib
import os
import sys
from pathlib import Path

from intrinlab.errors import Error
from intrinlab.support.extras import require

_PACKAGE = Path(__file__).parent
_SWITCHES = ("--copy-only", "--no-browser", "--allow-root", "--debug", "--")  # they take no value


def _shipped(in_wheel: str, in_clone: str) -> Path:
    """A wheel holds its folders inside the package. An editable install reads the clone's own."""
    packaged = _PACKAGE / in_wheel
    return packaged if packaged.is_dir() else _PACKAGE.parent / in_clone


def _copy_of(source: Path) -> bytes:
    """Its links follow the reader's folder, which has the lessons on top and the manual below."""
    content = source.read_bytes()
    if source.suffix == ".ipynb":
        return content.replace(b"](../docs/", b"](manual/")
    return content.replace(b"](../notebooks/", b"](../") if source.suffix == ".md" else content


def _write(path: Path, content: bytes) -> None:
    """Half a file, left by a full disk or an interrupt, would pass for the reader's edit."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    partial.replace(path)


def _copy_lessons(lessons: list[Path], folder: Path) -> int:
    """Copy the lessons that `folder` lacks, and return how many those were."""
    missing = [lesson for lesson in lessons if not os.path.lexists(folder / lesson.name)]
    for lesson in missing:
        _write(folder / lesson.name, _copy_of(lesson))
    return len(missing)


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _copy_manual(folder: Path) -> None:
    """The manual must describe this version, so a page is renewed unless the reader edited it."""
    manual, record = _shipped("manual", "docs"), folder / ".as-copied"
    digests = set(record.read_bytes().split()) if record.exists() else set()
    for source in [*manual.glob("*.md"), *manual.glob("images/*")]:
        path, content = folder / source.relative_to(manual), _copy_of(source)
        is_ours = path.is_file() and _digest(path.read_bytes()) in digests
        if not os.path.lexists(path) or (is_ours and path.read_bytes() != content):
            digests.add(_digest(content))
            _write(record, b"\n".join(sorted(digests)))
            _write(path, content)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("intrinlab", description="A lab for hardware intrinsics.")
    lab = parser.add_subparsers(required=True, dest="command").add_parser(
        "lab",
        help="open the lessons",
        description="Copy the lessons and the manual to a folder, and open JupyterLab on the first "
        "lesson. A lesson that is already there is never replaced: delete it to get a fresh copy.",
        epilog="Other flags go to JupyterLab, as in: intrinlab lab --port 8932 --no-browser",
    )
    lab.add_argument(
        "folder", metavar="DIR", nargs="?", default="intrinlab-lessons", help="default: %(default)s"
    )
    lab.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")
    return parser


def _with_values_attached(words: list[str]) -> list[str]:
    """Turn `--port 8932` into `--port=8932`, or argparse would take the number for DIR."""
    attached: list[str] = []
    for word in words:
        previous = attached[-1] if attached else ""
        is_open = previous.startswith("--") and "=" not in previous and previous not in _SWITCHES
        if is_open and not word.startswith("-"):
            attached[-1] += f"={word}"
        else:
            attached.append(word)
    return attached


def _open_jupyterlab(lesson: Path, flags: list[str]) -> None:
    try:
        jupyterlab = require("jupyterlab.labapp", "lab")
    except Error as error:
        sys.exit(f"intrinlab: to open them, {error}")
    # These are defaults, such as to show Markdown rendered. The reader's own settings come first.
    settings = [str(_PACKAGE / "lab_settings"), os.environ.get("JUPYTER_CONFIG_PATH", "")]
    os.environ["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, settings))
    root = f"--ServerApp.root_dir={lesson.parent}"
    jupyterlab.main([root, f"--LabApp.default_url=/lab/tree/{lesson.name}", *flags])


def main(argv: list[str] | None = None) -> None:
    words = sys.argv[1:] if argv is None else argv
    parser = _parser()
    options, flags = parser.parse_known_args(_with_values_attached(words))
    if unused := [word for word in flags if options.copy_only or not word.startswith("-")]:
        parser.error(f"unrecognized arguments: {' '.join(unused)}")
    lessons = sorted(_shipped("lessons", "notebooks").glob("*.ipynb"))
    folder = Path(options.folder).expanduser().absolute()
    try:
        copied = _copy_lessons(lessons, folder)
        _copy_manual(folder / "manual")
    except OSError as error:
        sys.exit(f"intrinlab: DIR '{folder}' cannot hold the lessons: {error.strerror}")
    kept = len(lessons) - copied
    print(f"Lessons in {folder}: {copied} copied, {kept} already there and left alone.", flush=True)
    if not options.copy_only:
        _open_jupyterlab(folder / lessons[0].name, flags)
