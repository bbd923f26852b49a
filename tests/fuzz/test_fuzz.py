"""Each family on each engine. The numbers are how many programs the default profile runs."""

from functools import partial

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
    fuzz(partial(expressions.generate, ways=ENGINES[engine]), expressions.check, count, engine)


@engines(interpreter=70, llvm=50, portable=8, c=10, emulator=12)
def test_computations(engine, count):
    fuzz(partial(computations.generate, ways=[ENGINES[engine]]), computations.check, count, engine)


@engines(portable=4, emulator=4)
def test_tensorized_computations(engine, count):
    generate = partial(computations.generate_tensorized, ways=ENGINES[engine])
    fuzz(generate, computations.check, count, engine)


@engines(interpreter=15, llvm=6)
def test_blocks_and_threads(engine, count):
    generate = partial(computations.generate, ways=[ENGINES[engine]], on_gpu=True)
    fuzz(generate, computations.check, count, f"{engine} with blocks")


@needs_c_compiler
@needs_opencl
def test_one_computation_on_every_engine():
    fuzz(partial(computations.generate, ways=ENGINES.values(), on_gpu=True), computations.check, 3)


def test_indices():
    fuzz(indices.generate, indices.check, 1100)


def test_loops():
    fuzz(loops.generate, loops.check, 40)
