"""No schedule may change a result: every back end is held against the interpreter and NumPy."""

import numpy as np
import pytest
from random_programs import COMPUTATIONS, random_schedule
from support import WAYS

import intrinlab as il

REFUSALS = ("cannot unroll", "cannot vectorize", "virtual threads", "compute_at")


def check_seed(seed):
    """Return whether the seed's schedule was legal."""
    rng = np.random.default_rng(seed)
    tensors, arrays, expected = COMPUTATIONS[seed % len(COMPUTATIONS)](rng)
    s = random_schedule(rng, tensors[-1])
    others = [name for name in WAYS if name != "interpreter"]
    for name in ("interpreter", others[seed // len(COMPUTATIONS) % len(others)]):
        try:
            kernel = il.build(s, tensors, **WAYS[name])
        except (il.ScheduleError, il.CompileError) as error:
            assert name == "interpreter" and any(reason in str(error) for reason in REFUSALS), seed
            return False
        out = np.full(expected.shape, 12345, np.int32)
        kernel(*arrays, out)
        np.testing.assert_array_equal(out, expected, f"seed {seed}, {name}:\n{kernel.lowered}")
    return True


@pytest.mark.parametrize("first_seed", range(0, 160, 20))
def test_random_schedules_agree(first_seed):
    legal = [check_seed(seed) for seed in range(first_seed, first_seed + 20)]
    assert sum(legal) >= 6
