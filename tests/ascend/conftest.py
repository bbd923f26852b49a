import contextlib

import numpy as np
import pytest

import intrinlab as il


@pytest.fixture
def rng():
    return np.random.default_rng(2201)


@pytest.fixture
def refused():
    """Expects an error with these words, which leaves the buffer and the trace as they were."""

    @contextlib.contextmanager
    def check(core, words):
        before, steps = core._buffer.planes.copy(), len(core.trace)
        with pytest.raises(il.Error, match=words):
            yield
        assert np.array_equal(core._buffer.planes, before)
        assert len(core.trace) == steps

    return check
