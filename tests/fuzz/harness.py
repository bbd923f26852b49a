"""Runs a family under Hypothesis, and prints a reproducer for a failure.

A program is Python source with a few settings, so that a failure can be read, and run again.
"""

from collections import defaultdict
from pathlib import Path

from fuzz.choices import Choices
from fuzz.engines import Refused
from hypothesis import given, note, reject, seed, settings
from hypothesis import strategies as st

LATEST = Path("build/latest_random_program.py")  # a crash prints no reproducer

programs_run = defaultdict(set)


def reproducer(check, program):
    def literal(value):
        return f'"""\n{value}\n"""' if "\n" in str(value) else repr(value)

    arguments = "".join(f"    {name}={literal(value)},\n" for name, value in program.items())
    imports = f'import sys; sys.path.insert(0, "tests")\nfrom {check.__module__} import check\n'
    return f"{imports}check(\n{arguments})"


def fuzz(generate, check, count, engine):
    """Run `check(**generate(choices))` on `count` programs, or as many more as the profile says.

    `engine` seeds the default profile, so that two tests of one family try different programs.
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
        programs_run[family, engine].add(hash(text))

    (seed(f"{family} {engine}")(run) if settings().derandomize else run)()
    assert len(passed) + len(repeats) > wanted // 2, "nearly every program was refused"
    assert len(passed) > wanted // 5, "nearly every program was a repeat"
