"""`tvm.testing`."""

import functools
import inspect
import unittest
from collections.abc import Callable
from typing import Any

import numpy as np

from intrinlab.compat.arrays import device, enabled

_OFFERED = ("gpu", "llvm", "cuda", "opencl")
_NOT_OFFERED = ("cudagraph", "metal", "micro", "nvptx", "rocm", "rpc", "tensorcore", "vulkan")


def assert_allclose(actual: Any, desired: Any, rtol: float = 1e-7, atol: float = 1e-7) -> None:
    """Unlike NumPy's, it does not broadcast."""
    np.testing.assert_equal(np.shape(actual), np.shape(desired), "the shapes differ")
    np.testing.assert_allclose(actual, desired, rtol=rtol, atol=atol)


def _requires(feature: str, test: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(test)
    def skipped(*args: Any, **options: Any) -> None:
        raise unittest.SkipTest(f"intrinlab's stand-in for TVM has no {feature}")

    return test if feature in _OFFERED else skipped


def enabled_targets() -> list[tuple[str, Any]]:
    return [(target, device(target)) for target in ("llvm", "cuda", "opencl")]


def parametrize_targets(*args: Any) -> Any:
    """Run a pytest test that takes `target`, and maybe `dev`, for these targets or for all."""
    import pytest

    if len(args) == 1 and callable(args[0]):
        return parametrize_targets()(args[0])
    cases = [(x, device(x)) for x in args if enabled(x)] if args else enabled_targets()

    def decorate(test: Callable[..., Any]) -> Any:
        if "dev" in inspect.signature(test).parameters:
            return pytest.mark.parametrize(("target", "dev"), cases)(test)
        return pytest.mark.parametrize("target", [target for target, _ in cases])(test)

    return decorate


def parameter(*values: Any, ids: Any = None) -> Any:
    """A pytest fixture that takes each of `values`."""
    import pytest

    return pytest.fixture(params=values, ids=ids)(lambda request: request.param)


TESTING = {
    "assert_allclose": assert_allclose,
    "device_enabled": enabled,
    "enabled_targets": enabled_targets,
    "parametrize_targets": parametrize_targets,
    "parameter": parameter,
    "uses_gpu": functools.partial(_requires, "gpu"),
    **{f"requires_{x}": functools.partial(_requires, x) for x in (*_OFFERED, *_NOT_OFFERED)},
}
