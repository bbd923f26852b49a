"""Runs `trial.py` in a child process, whose death is only an answer."""

from __future__ import annotations

import functools
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from intrinlab.errors import CompileError

_SCRIPT = Path(__file__).with_name("trial.py")
_TIMEOUT_SECONDS = 120


class Outcome(NamedTuple):
    survived: bool
    answer: Any
    stderr: str


def ask(function: str, **arguments: Any) -> Outcome:
    """Call one of `trial.py`'s functions."""
    try:
        child = subprocess.run(
            [sys.executable, str(_SCRIPT)],
            input=json.dumps({"function": function, **arguments}),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            # Otherwise an interrupt would kill it too, and that would pass for LLVM's answer.
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise CompileError(f"a trial compilation took over {_TIMEOUT_SECONDS} seconds") from None
    survived = child.returncode == 0 and bool(child.stdout)
    return Outcome(survived, json.loads(child.stdout) if survived else None, child.stderr)


class Catalogue(NamedTuple):
    cpus: frozenset[str]
    features: frozenset[str]


@functools.cache
def catalogue(triple: str) -> Catalogue:
    """The CPUs and features that LLVM knows for an architecture. Both are empty if it has none."""
    listing = ask("list_processors", triple=triple).stderr
    cpus, _, features = listing.partition("Available features")
    return Catalogue(*(frozenset(re.findall(r"^  (\S+) +- ", x, re.M)) for x in (cpus, features)))
