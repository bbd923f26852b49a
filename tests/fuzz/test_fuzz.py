"""Each family on each engine, under Hypothesis."""

from functools import partial

import pytest
from fuzz.engines import ENGINES
from fuzz.families import MIX
from fuzz.harness import fuzz
from support import needs_c_compiler, needs_nvrtc, needs_opencl

NEEDS = {
    "c": needs_c_compiler,
    "opencl": needs_opencl,
    "opencl-quick": needs_opencl,
    "nvrtc": needs_nvrtc,
}


@pytest.mark.filterwarnings("ignore::UserWarning")  # of narrow sums, and loops that run in order
@pytest.mark.parametrize(
    "row", [pytest.param(x, id=f"{x.name}-{x.engine}", marks=NEEDS.get(x.engine, ())) for x in MIX]
)
def test_random_programs(row):
    generate = partial(row.family.generate, ways=ENGINES.get(row.engine))
    fuzz(generate, row.family.check, row.count, row.engine)
