import importlib
import sys

import pytest

import intrinlab as il


@pytest.fixture
def tvm(monkeypatch):
    """The stand-in, which is gone again afterwards."""
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    il.compat.install_tvm()
    yield importlib.import_module("tvm")
    for name in [name for name in sys.modules if name.partition(".")[0] in ("tvm", "topi")]:
        del sys.modules[name]


@pytest.fixture
def te(tvm):
    return tvm.te


@pytest.fixture
def run(tvm):
    """Build `args`, whose last is the output, and return that for the given inputs."""

    def run(args, *inputs, schedule=None, target="llvm", **options):
        schedule = schedule or tvm.te.create_schedule(args[-1].op)
        module = tvm.build(schedule, args, target, **options)
        out = tvm.nd.empty(args[-1].shape, args[-1].dtype)
        module(*map(tvm.nd.array, inputs), out)
        return out.numpy()

    return run


@pytest.fixture
def doubling(te):
    """A schedule and its arguments."""
    A = te.placeholder((te.var("n"),), name="A")
    B = te.compute(A.shape, lambda i: A[i] * 2, name="B")
    return te.create_schedule(B.op), [A, B]
