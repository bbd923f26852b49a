"""Tests that are marked `cuda` need a GPU. `make test-gpu` runs just those."""

import pytest

import intrinlab as il


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not il.Target("cuda").runs_here:
        pytest.skip("no CUDA device")
