"""Building and calling from several threads, after a fork, and beside Numba and PyTorch."""

import importlib.util
import os
import textwrap

import pytest
from support import needs_opencl, run_in_child

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")

HELPERS = """
import os, signal, sys, threading, traceback
from concurrent.futures import ThreadPoolExecutor

def scaling(factor, **options):
    A = te.placeholder((1000,), "float32", "A")
    B = te.compute((1000,), lambda i: te.exp(A[i]) * factor, "B")
    s = te.create_schedule(B.op)
    if options.get("target") == "opencl":
        s[B].bind(B.op.axis[0], te.thread_axis("blockIdx.x"))
    else:
        s[B].parallel(B.op.axis[0])
    f = il.build(s, [A, B], **options)

    def is_right():
        a, out = np.linspace(-1, 1, 1000, dtype="float32"), np.zeros(1000, "float32")
        f(a, out)
        return np.allclose(out, np.exp(a) * factor)

    return is_right

def holds_in_a_fork(claim):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        try:
            os._exit(0 if claim() else 1)
        finally:
            traceback.print_exc()
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0

il.set_num_threads(2)
"""


def words_printed(code):
    return run_in_child(HELPERS + textwrap.dedent(code)).split()


def test_the_first_kernels_of_a_process_are_built_by_several_threads_at_once():
    code = """
    ways = [{}, {"target": "generic"}, {"target": "arm64-neon", "engine": "emulator"}] * 2
    together = threading.Barrier(len(ways))
    sys.setswitchinterval(1e-5)

    def work(number):
        together.wait()
        return scaling(number + 2, **ways[number])

    with ThreadPoolExecutor(len(ways)) as pool:
        checks = list(pool.map(work, range(len(ways))))
        print(*pool.map(lambda is_right: is_right(), checks * 2))
    """
    assert words_printed(code) == ["True"] * 12


@needs_fork
def test_a_forked_child_calls_old_kernels_and_builds_new_ones():
    code = """
    old = scaling(2)
    print(old(), holds_in_a_fork(lambda: old() and scaling(3)()), old(), scaling(4)())
    """
    assert words_printed(code) == ["True"] * 4


@needs_fork
def test_a_fork_while_another_thread_builds():
    code = """
    scaling(1)
    finished = threading.Event()

    def keep_building():
        while not finished.is_set():
            assert scaling(2)()

    with ThreadPoolExecutor(1) as pool:
        builder = pool.submit(keep_building)
        print(all(holds_in_a_fork(lambda: scaling(3)()) for _ in range(8)))
        finished.set()
        builder.result()
    """
    assert words_printed(code) == ["True"]


@needs_fork
def test_a_fork_while_another_thread_holds_every_lock():
    code = """
    scaling(1)
    kinds = type(threading.Lock()), type(threading.RLock())
    modules = [x for name, x in sys.modules.items() if name.startswith("intrinlab.")]
    modules.remove(il.targets.machine)  # a fork waits for this one's
    values = [value for module in modules for value in vars(module).values()]
    classes = [value for value in values if isinstance(value, type)]
    values += [getattr(x, "lock", None) for cls in classes for x in vars(cls).values()]
    locks = {value for value in values if isinstance(value, kinds)}
    holder = threading.Thread(target=lambda: [lock.acquire() for lock in locks])
    holder.start()
    holder.join()
    print(bool(locks), holds_in_a_fork(lambda: scaling(3)()))
    """
    assert words_printed(code) == ["True", "True"]


@needs_fork
@needs_opencl
def test_a_device_is_refused_after_a_fork_rather_than_waited_for():
    code = """
    on_device = scaling(2, target="opencl")

    def is_refused(action):
        try:
            action()
        except il.Error as error:
            return "spawn" in str(error)

    actions = on_device, lambda: scaling(3, target="opencl")
    print(on_device(), holds_in_a_fork(lambda: all(map(is_refused, actions))), on_device())
    """
    assert words_printed(code) == ["True"] * 3


# Each defines `theirs`, which compiles with that library or runs on its threads.
NEIGHBOURS = {
    "numba": """
import numba

def theirs():
    @numba.njit(parallel=True)
    def total(a):
        return np.exp(a).sum()

    return total(np.zeros(1000)) == 1000
""",
    "torch": """
import torch

def theirs():
    return bool((torch.ones(300, 300) @ torch.ones(300, 300) == 300).all())
""",
}


@pytest.mark.parametrize("first", ["theirs", "ours"])
@pytest.mark.parametrize("library", NEIGHBOURS)
def test_beside_another_library(library, first):
    if not importlib.util.find_spec(library):
        pytest.skip(f"{library} is not installed")
    code = f"""
def ours():
    return scaling(2)() and scaling(3, target="arm64-neon", engine="emulator")()

print({first}(), ours(), theirs())
with ThreadPoolExecutor(1) as pool:
    meanwhile = pool.submit(ours)
    print(theirs(), meanwhile.result())
"""
    assert words_printed(NEIGHBOURS[library] + code) == ["True"] * 5
