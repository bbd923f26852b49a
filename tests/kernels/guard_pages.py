"""Runs kernels with every array against a page that may not be touched. A slip ends the process."""

import contextlib
import ctypes
import faulthandler
import mmap
import resource

import numpy as np
from kernels.public_calls import public_calls, results_of

import intrinlab as il
from intrinlab import kernels

ENDS = ("start", "end")
# Rows, terms and columns: below, at and past whole vectors and tiles.
SIZES = [(1, 1, 1), (2, 3, 7), (7, 5, 17), (5, 4, 33), (13, 67, 65), (3, 64, 64), (9, 131, 131)]
LONG = (2, 8, 2503)  # sorts merge runs, and top_k discards

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def against_a_guard(array, end):
    """Return a copy of `array` that has an inaccessible page right at its start or end."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), "uint8")
    for guard in (0, page + room):
        assert _mprotect(memory.ctypes.data + guard, page, 0) == 0
    first = page if end == "start" else page + room - array.nbytes
    copy = np.ndarray(array.shape, array.dtype, memory, first)
    copy[...] = array
    return copy


def _run_guarded(kernel, *args):
    if not _guards:
        return _run(kernel, *args)
    end, ran = _guards[-1]
    moved = [against_a_guard(x, end) if isinstance(x, np.ndarray) else x for x in args]
    _run(kernel, *moved)
    ran.append(kernel)
    for original, copy in zip(args, moved, strict=True):
        if copy is not original and original.flags.writeable:
            original[...] = copy
    return None


# For the whole of this process, since a library call may keep a kernel's bound method.
_run, il.Kernel.__call__, _guards = il.Kernel.__call__, _run_guarded, []


@contextlib.contextmanager
def guarding(end):
    """Move all that compiled code is given, so results, packed weights and scratch as well."""
    _guards.append((end, ran := []))
    try:
        yield ran
    finally:
        _guards.pop()


def variants(m, k, n):
    """Each public call, and then those options that lead to other machine code."""
    calls = public_calls(m, k, n)
    del calls["quantize_multiplier"]  # NumPy alone
    yield from ((name, call, {}) for name, call in calls.items())
    scores, weights = calls["top_k"].arrays["scores"], calls["matmul_int8"].arrays["b"]
    fused = kernels.Requantize(np.full(n, 2**30), -9, dtype="uint8")
    patches = np.ones((1, 9, 7, 32 + k), "uint8"), np.ones((3, 3, 32 + k, 32 + n % 64), "int8")
    depthwise = np.ones((3, 3, 1, 32 + k), "int8")
    others = [
        ("conv2d_int8", {"x": patches[0], "w": patches[1], "bias": None}),  # Winograd's method
        ("conv2d_int8", {"x": patches[0], "w": depthwise, "bias": None, "groups": 32 + k}),
        ("matmul_int8", {"b": weights // 2, "requantize": fused}),
        ("conv2d_int8", {"padding": 0, "stride": 2, "dilation": 2}),
        ("bitserial_matmul", {"a_bits": 2, "w_bits": 3}),
        ("bitserial_conv2d", {"padding": 0, "stride": 2}),
        ("less", {"b": scores[:, :1]}),
        ("less", {"a": scores[0], "b": scores[-1]}),
        ("top_k", {"scores": scores.astype("float64")}),
        ("sort_scores", {"scores": np.sort(scores)}),
        ("pixel_group", {"method": "mean"}),
    ]
    if (m, k, n) == LONG:  # and then a sort uses buckets
        others.append(("sort_scores", {"scores": np.resize(scores, 2**17 + 5)}))
    yield from ((name, calls[name], changes) for name, changes in others)


def die_quietly():
    """A fault then prints where Python was, and leaves no core file."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()


def run_every_kernel(target):
    die_quietly()
    for sizes in [*SIZES, LONG]:
        for name, call, changes in variants(*sizes):
            expected = results_of(call(**changes, target=target, engine="native"))
            for end in ENDS:
                print(name, list(changes), sizes, end, flush=True)
                with guarding(end) as ran:
                    got = results_of(call(**changes, target=target, engine="native"))
                assert ran, "no compiled code was seen"
                for each, wanted in zip(got, expected, strict=True):
                    np.testing.assert_array_equal(each, wanted)
