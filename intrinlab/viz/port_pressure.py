"""Asks llvm-mca, LLVM's model of a processor's pipeline, how a loop would run."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import intrinlab as il

_TURNS = 100
_PATIENCE_SECONDS = 30


class Estimate(NamedTuple):
    """The `cycles` that a turn takes, and for how many of them each of the `ports` is busy."""

    cycles: float
    ports: dict[str, float]


def find_llvm_mca() -> str | None:
    """The newest on the path. Debian and Ubuntu put the version in the name."""
    names = [x.name for folder in os.get_exec_path() for x in Path(folder).glob("llvm-mca-*")]
    versions = [int(found[1]) for x in names if (found := re.fullmatch(r"llvm-mca-(\d+)", x))]
    return shutil.which(f"llvm-mca-{max(versions)}" if versions else "llvm-mca")


def estimate(lines: Sequence[str], target: il.Target) -> Estimate | str:
    """Return an estimate, or the reason why there is none."""
    if (program := find_llvm_mca()) is None:
        return "With llvm-mca on the path, which LLVM brings, this would estimate cycles as well."
    triple, _, features = target.machine
    command = [program, f"-mtriple={triple}", f"-mcpu={target.cpu}", f"-mattr={features}"]
    command += [f"-iterations={_TURNS}", "-instruction-info=false"]
    try:
        run = subprocess.run(
            command, input="\n".join([*lines, ""]), capture_output=True, text=True,
            errors="replace", timeout=_PATIENCE_SECONDS, check=False,
        )  # fmt: skip
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"llvm-mca gave no estimate: {type(error).__name__}."
    cycles = re.search(r"Total Cycles:\s+(\d+)", run.stdout)
    pressure = re.search(r"Resource pressure per iteration:\n.*\n(.*)", run.stdout)
    errors = re.findall(r"error: (.*)", run.stderr)  # it skips a line that it cannot read
    if errors or not (cycles and pressure):
        reason = [*errors, "it printed none"][0].rstrip(".")
        return f"llvm-mca gave no estimate for {target.cpu}: {reason}."
    units = re.findall(r"^\[\d+(\.\d+)?\]\s+- (\S+)", run.stdout, re.MULTILINE)
    names = [name + unit for unit, name in units]
    busy = zip(names, pressure[1].split(), strict=True)
    return Estimate(int(cycles[1]) / _TURNS, {name: float(x) for name, x in busy if x != "-"})
