"""Dtypes are strings that know their kind, width and lanes."""

import numpy as np
import pytest

import intrinlab as il
from intrinlab import tir


@pytest.mark.parametrize(
    ("given", "text", "parts"),
    [
        ("uint8x64", "uint8x64", ("uint", 8, 64)),
        ("float16x3", "float16x3", ("float", 16, 3)),
        ("int32x1", "int32", ("int", 32, 1)),
        ("boolx4", "boolx4", ("bool", 8, 4)),
        (np.int16, "int16", ("int", 16, 1)),
        (np.dtype(">f8"), "float64", ("float", 64, 1)),
    ],
)
def test_parsing(given, text, parts):
    dtype = tir.as_dtype(given)
    assert dtype == text
    assert (dtype.kind, dtype.bits, dtype.lanes) == parts


@pytest.mark.parametrize("name", ["int8", "uint8", "int32", "int64", "uint64"])
def test_constants_reach_numpys_limits_and_no_further(name):
    info = np.iinfo(name)
    assert tir.as_dtype(name).limits == (info.min, info.max)
    assert [tir.const(end, name).value for end in (info.min, info.max)] == [info.min, info.max]
    for outside in (info.min - 1, info.max + 1):
        with pytest.raises(il.ArgumentValueError, match=f"{name} must be between"):
            tir.const(outside, name)


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        *[
            (bad, "unknown dtype")
            for bad in ("", "integer", "int4", "float8", "int8x", np.complex64)
        ],
        ("int8x0", "1 to 1024 lanes"),
        ("int8x1000000000", "1 to 1024 lanes"),
        ("handlex4", "no vectors of handle"),
        (32, "string or a NumPy dtype"),
    ],
)
def test_refused(given, reason):
    with pytest.raises(il.Error, match=reason):
        tir.as_dtype(given)
