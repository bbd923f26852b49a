"""Reads each lesson's number, title and part, which its file's name and first cell give."""

import re
from pathlib import Path
from typing import NamedTuple

import nbformat


class Lesson(NamedTuple):
    docname: str
    heading: str  # such as "12b. Sorting networks"
    part: str  # such as "Part IV, Real kernels"


def read_lesson(path: Path) -> Lesson:
    opening = nbformat.read(path, as_version=4).cells[0].source
    number = path.stem.partition("-")[0].lstrip("0")
    title = opening.partition("\n")[0].removeprefix("# ")
    part = re.search(r"^\*(Part [IVX]+, .*?) ·", opening, re.MULTILINE)
    return Lesson(f"notebooks/{path.stem}", f"{number}. {title}", part[1] if part else "Lessons")


def parts(root: Path) -> dict[str, list[str]]:
    """The pages of each part. Roman numerals up to VIII sort as words do."""
    lessons = [read_lesson(path) for path in sorted(root.glob("notebooks/*.ipynb"))]
    names = sorted({lesson.part for lesson in lessons})
    return {name: [x.docname for x in lessons if x.part == name] for name in names}
