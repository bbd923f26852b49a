"""Each family on each engine. The numbers are how many programs the default profile runs."""

import pytest
from fuzz import computations, expressions, indices, loops
from fuzz.harness import ENGINES, fuzz
from support import needs_c_compiler, needs_opencl

NEEDS = {"c": [needs_c_compiler], "opencl": [needs_opencl]}


def engines(**counts):
    cases = [pytest.param(x, n, id=x, marks=NEEDS.get(x, [])) for x, n in counts.items()]
    return pytest.mark.parametrize(("engine", "count"), cases)


@engines(interpreter=80, llvm=50, portable=8, c=15, emulator=20, opencl=6)
def test_expressions(engine, count):
    fuzz(lambda choices: expressions.generate(choices, ENGINES[engine]), expressions.check, count)


@engines(interpreter=70, llvm=50, portable=8, c=10, emulator=12)
def test_computations(engine, count):
    ways = [ENGINES[engine]]
    fuzz(lambda choices: computations.generate(choices, ways), computations.check, count)


@engines(portable=4, emulator=4)
def test_tensorized_computations(engine, count):
    ways = ENGINES[engine]
    fuzz(lambda choices: computations.generate_tensorized(choices, ways), computations.check, count)


@engines(interpreter=15, llvm=6)
def test_blocks_and_threads(engine, count):
    ways = [ENGINES[engine]]
    fuzz(lambda choices: computations.generate(choices, ways, True), computations.check, count)


@needs_c_compiler
@needs_opencl
def test_one_computation_on_every_engine():
    ways = ENGINES.values()
    fuzz(lambda choices: computations.generate(choices, ways, True), computations.check, 3)


def test_indices():
    fuzz(indices.generate, indices.check, 1100)


def test_loops():
    fuzz(loops.generate, loops.check, 40)
