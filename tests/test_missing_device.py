"""Without a device, a GPU kernel runs in the interpreter, and says so at the user's own line."""

import sys

import numpy as np
import pytest

import intrinlab as il
from intrinlab.runtime.gpu import devices
from intrinlab.support import caching


def test_the_warning_names_the_callers_file(monkeypatch):
    monkeypatch.setitem(vars(il.Target("opencl")), "runs_here", False)
    caching.forget_kernels()
    a = np.arange(3, dtype="int16")
    with pytest.warns(UserWarning, match="no opencl device") as warned:
        assert il.kernels.logic.equal(a, a, target="opencl").all()
    caching.forget_kernels()
    assert {warning.filename for warning in warned} == {__file__}


def test_a_package_that_cannot_be_imported_means_no_device(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    monkeypatch.delitem(sys.modules, "intrinlab.runtime.gpu.opencl", raising=False)
    device, reason = devices._open.__wrapped__("opencl")
    assert device is None and "[opencl] extra" in reason
