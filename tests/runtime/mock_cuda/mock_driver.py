"""A stand-in for NVIDIA's driver, under the real cuda-bindings. Importing it installs it.

Its memory is the host's, and it runs a launch by compiling the CUDA source as C. It takes the
parameters' types from NVRTC's PTX. It is as late as the documentation allows: work on a stream is
done only once something waits for it, and no stream waits for another unless it is told to.
"""

import collections
import ctypes
import gc
import itertools
import re
import subprocess
import tempfile
import threading
import traceback
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path

import numpy as np

# From cuda.h.
INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT, INVALID_HANDLE, UNKNOWN = 1, 2, 201, 400, 999
LEGACY_STREAM = 1
MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
GENERATION, SHARED_BYTES, MEMORY_BYTES = 86, 99 * 1024, 2**27
ATTRIBUTES = {75: GENERATION // 10, 76: GENERATION % 10, 97: SHARED_BYTES}
CONTEXT = 0xC0

STUB = """
void *(*lookup)(const char *);
int cuGetProcAddress_v2(const char *name, void **found, int version, long flags, int *status) {
    *found = lookup(name);
    return 0;
}
int do_nothing(void) { return 0; }
"""
PRELUDE = """
#include <math.h>
#include <stdbool.h>
#include <string.h>
#define __global__
#define __device__
#define __launch_bounds__(n)
#define __syncthreads() barrier()
#define __shared__ static
static _Thread_local struct { unsigned x, y, z; } blockIdx, threadIdx;
void (*barrier)(void);
char il_shared[1 << 18] __attribute__((aligned(16)));
void become(unsigned *n) { memcpy(&blockIdx, n, 12); memcpy(&threadIdx, n + 3, 12); }
"""
PTX_TYPES = {"f32": ctypes.c_float, "f64": ctypes.c_double} | {
    f"{kind}{bits}": getattr(ctypes, f"c_uint{bits}") for kind in "usb" for bits in (8, 16, 32, 64)
}

calls = collections.Counter()
launches = []  # the stream of each
blocks = {}  # memory, by its address
modules = {}
queues = {LEGACY_STREAM: collections.deque()}
_finished = collections.Counter()  # how much of each stream's work is done
_events = {}
_functions = {}
_entry_points = {}
_handles = itertools.count(0x100, 0x10)
_thread = threading.local()
_working = threading.RLock()


def _library(source, *flags):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{next(_handles)}.so")
        command = ["cc", "-shared", "-fPIC", "-w", "-ffp-contract=off", "-xc", "-", "-o", path]
        subprocess.run([*command, *flags], input=source.encode(), check=True)
        return ctypes.CDLL(str(path))


def new_stream():
    queues[stream := next(_handles)] = collections.deque()
    return stream


def destroy_stream(stream):
    """Its work is still done, but its handle is void."""
    finish(stream)
    del queues[stream]


def enqueue(stream, work):
    if stream not in queues:
        return INVALID_HANDLE
    queues[stream].append(work)


def finish(stream, count=float("inf")):
    """One piece at a time, although another thread may wait too, as a collected kernel does."""
    with _working:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            while queues.get(stream) and _finished[stream] < count:
                _finished[stream] += 1
                queues[stream].popleft()()
        finally:
            if was_collecting:
                gc.enable()


def view(address, size):
    """The bytes at an address, which must lie in one live allocation."""
    (start,) = (x for x, block in blocks.items() if x <= address <= x + len(block) - size)
    return blocks[start][address - start :][:size]


def allocate(size):
    block = np.full(size + 256, 0xAB, np.uint8)
    block = block[-block.ctypes.data % 256 :][:size]
    blocks[block.ctypes.data] = block
    return block.ctypes.data


def _contexts():
    return vars(_thread).setdefault("contexts", [])


def driver_function(*types, needs_context=True):
    def register(function):
        def call(*args):
            calls[function.__name__] += 1
            if needs_context and _contexts()[-1:] != [CONTEXT]:
                return INVALID_CONTEXT
            try:
                return function(*args) or 0
            except Exception:
                traceback.print_exc()
                return UNKNOWN

        _entry_points[function.__name__] = ctypes.CFUNCTYPE(c_int, *types)(call)

    return register


@driver_function(c_uint, needs_context=False)
def cuInit(flags):
    return flags and INVALID_VALUE


@driver_function(POINTER(c_int), needs_context=False)
def cuDriverGetVersion(version):
    version[0] = 13050


@driver_function(POINTER(c_int), c_int, needs_context=False)
def cuDeviceGet(device, ordinal):
    device[0] = ordinal


@driver_function(POINTER(c_int), c_int, c_int, needs_context=False)
def cuDeviceGetAttribute(value, attribute, device):
    value[0] = ATTRIBUTES[attribute]


@driver_function(POINTER(c_size_t), c_int, needs_context=False)
def cuDeviceTotalMem(size, device):
    size[0] = MEMORY_BYTES


@driver_function(POINTER(c_void_p), c_int, needs_context=False)
def cuDevicePrimaryCtxRetain(context, device):
    context[0] = CONTEXT


@driver_function(c_void_p, needs_context=False)
def cuCtxPushCurrent(context):
    _contexts().append(context)


@driver_function(POINTER(c_void_p))
def cuCtxPopCurrent(context):
    context[0] = _contexts().pop()


@driver_function()
def cuCtxSynchronize():
    for stream in list(queues):
        finish(stream)


@driver_function(c_void_p)
def cuStreamSynchronize(stream):
    return finish(stream) if stream in queues else INVALID_HANDLE


@driver_function(POINTER(c_void_p), c_uint)
def cuEventCreate(event, flags):
    event[0] = next(_handles)
    _events[event[0]] = LEGACY_STREAM, 0


def mark(stream):
    return stream, _finished[stream] + len(queues[stream])


def wait_for(stream, marked):
    return enqueue(stream, lambda: finish(*marked))


@driver_function(c_void_p, c_void_p)
def cuEventRecord(event, stream):
    if stream not in queues:
        return INVALID_HANDLE
    _events[event] = mark(stream)


@driver_function(c_void_p, c_void_p, c_uint)
def cuStreamWaitEvent(stream, event, flags):
    return wait_for(stream, _events[event])


@driver_function(POINTER(c_uint64), c_size_t)
def cuMemAlloc(address, size):
    if size == 0:
        return INVALID_VALUE
    if size + sum(map(len, blocks.values())) > MEMORY_BYTES:
        return OUT_OF_MEMORY
    address[0] = allocate(size)


@driver_function(c_uint64)
def cuMemFree(address):
    """It need not wait, so work that is still queued would find the memory gone."""
    del blocks[address]


@driver_function(c_uint64, c_void_p, c_size_t, c_void_p)
def cuMemcpyHtoDAsync(to, source, size, stream):
    return enqueue(stream, lambda: ctypes.memmove(view(to, size).ctypes.data, source, size))


@driver_function(c_void_p, c_uint64, c_size_t, c_void_p)
def cuMemcpyDtoHAsync(to, source, size, stream):
    return enqueue(stream, lambda: ctypes.memmove(to, view(source, size).ctypes.data, size))


@driver_function(c_uint64, c_uint64, c_size_t, c_void_p)
def cuMemcpyDtoDAsync(to, source, size, stream):
    return enqueue(stream, lambda: np.copyto(view(to, size), view(source, size)))


@driver_function(POINTER(c_void_p), c_void_p)
def cuModuleLoadData(module, image):
    source, compiled = _thread.latest
    assert ctypes.string_at(image, len(compiled.cubin)) == compiled.cubin
    assert f".target sm_{GENERATION}" in compiled.ptx
    source = re.sub(r"typedef .*|extern __shared__ .*|extern \"C\"", "", source)
    module[0] = next(_handles)
    modules[module[0]] = _library(f"#include <stdint.h>{PRELUDE}{source}", "-lm"), compiled.ptx


@driver_function(c_void_p)
def cuModuleUnload(module):
    del modules[module]


@driver_function(POINTER(c_void_p), c_void_p, c_char_p)
def cuModuleGetFunction(function, module, name):
    ptx = modules[module][1]
    (parameters,) = re.findall(rf"\.entry {name.decode()}\((.*?)\)", ptx, re.DOTALL)
    types = [PTX_TYPES[x] for x in re.findall(r"\.param \.(\w+)", parameters)]
    function[0] = next(_handles)
    _functions[function[0]] = {"module": module, "name": name, "types": types, "most": 48 * 1024}


@driver_function(c_void_p, c_int, c_int)
def cuFuncSetAttribute(function, attribute, value):
    if attribute != MAX_DYNAMIC_SHARED_SIZE_BYTES or value > SHARED_BYTES:
        return INVALID_VALUE
    _functions[function]["most"] = value


@driver_function(c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p), c_void_p)
def cuLaunchKernel(function, *rest):
    *extents, shared_bytes, stream, pointers, extra = rest
    found = _functions[function]
    if extra or shared_bytes > found["most"] or not all(extents):
        return INVALID_VALUE
    args = [kind(kind.from_address(pointers[n]).value) for n, kind in enumerate(found["types"])]
    addresses = [x.value for x in args if _is_allocated(x)]
    assert all(address % 16 == 0 for address in addresses)
    launches.append(stream)

    def run():
        for address in addresses:
            view(address, 0)
        library, ptx = modules[found["module"]]
        shared = np.ctypeslib.as_array((ctypes.c_uint8 * 2**18).in_dll(library, "il_shared"))
        shared[:] = 0xCD
        for block in np.ndindex(*extents[:3]):
            _run_block(library, library[found["name"]], args, block, extents[3:], "bar." in ptx)
        assert (shared[shared_bytes:] == 0xCD).all(), "it wrote past its dynamic shared memory"

    return enqueue(stream, run)


def _is_allocated(arg):
    is_wide = isinstance(arg, c_uint64)
    return is_wide and any(x <= arg.value < x + len(block) for x, block in blocks.items())


def _run_block(library, kernel, args, block, extents, has_barrier):
    def run_thread(thread):
        library.become((c_uint * 6)(*block, *thread))
        kernel(*args)

    if not has_barrier:
        for thread in np.ndindex(*extents):
            run_thread(thread)
        return
    threads = [threading.Thread(target=run_thread, args=[x]) for x in np.ndindex(*extents)]
    meet = ctypes.CFUNCTYPE(None)(threading.Barrier(len(threads), timeout=60).wait)
    c_void_p.in_dll(library, "barrier").value = ctypes.cast(meet, c_void_p).value
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def make_free_of_cost(*names):
    """Have these functions do nothing, in native code. This must come before their first use."""
    _entry_points.update(dict.fromkeys(names, _stub.do_nothing))


@ctypes.CFUNCTYPE(c_void_p, c_char_p)
def _lookup(name):
    return ctypes.cast(_entry_points.get(name.decode()), c_void_p).value


def _note_sources():
    from intrinlab.runtime.gpu import cuda

    compile_source = cuda.compile_source

    def noting(source, *options):
        compiled = compile_source(source, *options)
        _thread.latest = source, compiled
        return compiled

    cuda.compile_source = noting


_stub = _library(STUB, "-Wl,-soname,libcuda.so.1")
_entry_points["cuGetProcAddress"] = _stub.cuGetProcAddress_v2
c_void_p.in_dll(_stub, "lookup").value = ctypes.cast(_lookup, c_void_p).value
_note_sources()
