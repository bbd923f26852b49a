"""What the families share: drawing choices, the engines, and printing a reproducer.

A program is Python source with a few settings, so that a failure can be read, and run again.
"""

import functools
from collections import defaultdict
from pathlib import Path

from hypothesis import given, note, reject, seed, settings
from hypothesis import strategies as st

# The keywords for `build` that each engine is tried with.
ENGINES = {
    "interpreter": [{"engine": "interpreter"}],
    "llvm": [{"target": target} for target in ("native", "generic", "x86-avx2")],
    "portable": [{"target": x, "engine": "portable"} for x in ("x86-vnni", "arm64-dot")],
    "c": [{"target": "c"}],
    "emulator": [{"target": x, "engine": "emulator"} for x in ("arm64-dot", "armv7-neon")],
    "opencl": [{"target": "opencl", "engine": "native"}],
}

LATEST = Path("build/latest_random_program.py")  # a crash prints no reproducer

programs_run = defaultdict(set)


class Refused(Exception):
    """A program that the compiler rightly refuses, or that would take too long, does not count."""


@functools.cache
def _below(count):
    return st.sampled_from(range(count))


class Choices:
    """Hypothesis shrinks a failure toward first items and False, so those are the plain ones."""

    def __init__(self, draw):
        self.draw = draw

    def pick(self, items):
        return items[self.draw(_below(len(items)))]

    def chance(self, percent):
        return self.draw(_below(20)) >= 20 - percent // 5

    def repeat(self, action, least, most):
        """Call `action(choices)` some times, each of which the shrinker can leave out."""
        return self.draw(st.lists(_drawn(action), min_size=least, max_size=most))

    def part(self, action):
        """Call `action(choices)`, which the shrinker can replace by one of its own parts."""
        return self.draw(_drawn(action))


@st.composite
def _drawn(draw, action):
    return action(Choices(draw))


def reproducer(check, program):
    def literal(value):
        return f'"""\n{value}\n"""' if isinstance(value, str) else repr(value)

    arguments = "".join(f"    {name}={literal(value)},\n" for name, value in program.items())
    imports = f'import sys; sys.path.insert(0, "tests")\nfrom {check.__module__} import check\n'
    return f"{imports}check(\n{arguments})"


def fuzz(generate, check, count, label=""):
    """Run `check(**generate(choices))` on `count` programs, or as many more as the profile says.

    `label` seeds the default profile, so that two tests of one family try different programs.
    """
    family, passed, repeats = check.__module__.removeprefix("fuzz."), set(), []
    wanted = count * settings().max_examples // 100

    @settings(max_examples=wanted)
    @given(st.data())
    def run(data):
        program = generate(Choices(data.conjecture_data.draw))
        text = reproducer(check, program)
        note(f"To see it again, paste this into Python in the repository's root:\n\n{text}\n")
        if hash(text) in passed:
            repeats.append(hash(text))
            return
        if not settings().derandomize:
            LATEST.parent.mkdir(exist_ok=True)
            LATEST.write_text(text, "utf-8")
        try:
            check(**program)
        except Refused:
            reject()
        passed.add(hash(text))
        for way in program.get("ways", [None]):
            engine = next((name for name, ways in ENGINES.items() if way in ways), "")
            programs_run[family, engine].add(hash(text))

    (seed(f"{family} {label}")(run) if settings().derandomize else run)()
    assert len(passed) + len(repeats) > wanted // 2, "nearly every program was refused"
    assert len(passed) > wanted // 5, "nearly every program was a repeat"
