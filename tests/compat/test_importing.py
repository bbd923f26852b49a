"""What `import tvm` gives, and what it says about the names that it lacks."""

import importlib
import re
import sys
import types
import unittest
from pathlib import Path

import pytest

import intrinlab as il


def test_every_way_of_importing_gives_the_same_thing(tvm):
    import topi
    from tvm.contrib import utils
    from tvm.topi.utils import get_const_tuple

    finders = list(sys.meta_path)
    il.compat.install_tvm()
    assert sys.meta_path == finders
    assert importlib.import_module("tvm.te") is tvm.te
    assert utils is tvm.contrib.utils
    assert topi.sqrt is tvm.topi.sqrt
    assert get_const_tuple(tvm.te.placeholder((2, 3)).shape) == (2, 3)


@pytest.mark.parametrize("name", ["tvm", "topi"])
def test_the_real_one_is_not_replaced(name, monkeypatch):
    monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
    finders = list(sys.meta_path)
    with pytest.raises(il.Error, match=f"the real {name} is already imported"):
        il.compat.install_tvm()
    assert sys.meta_path == finders


LACKING = {
    "from tvm import relay; relay.nn.conv2d(1)": "tvm.relay.nn.conv2d: .*te.compute",
    "import tvm.rpc; tvm.rpc.LocalSession()": "emulator",
    "from tvm.script import tir as T; T.prim_func(len)": "ir_builder",
    "from tvm.topi.nn import conv2d; conv2d()": "il.kernels",
    "tvm.register_func('f')": "call_extern",
    "tvm.tir.call_packed('f')": "call_extern",
    "tvm.te.schedule.InferBound(s)": "il.lower",
    "s.cache_read(A, 'wmma.matrix_a', [B])": "wmma.* use the scopes",
    "tvm.tir.call_intrin('handle', 'tir.tvm_mma_sync')": "use the scopes",
    "s[B].pragma(B.op.axis[0], 'debug_skip_region')": "prim_func_pass",
    "tvm.build(s, [A, B], 'metal')": 'use "llvm"',
    "tvm.nd.empty((1,), 'int8', tvm.vulkan(0))": 'use "llvm"',
    "s[B].env_threads([])": "Stage.env_threads: bind",
    "s.create_group(B, A)": "Schedule.create_group: bind",
    "tvm.cuda().compute_version": "il.Target",
    "tvm.cpu().max_shared_memory_per_block": "il.Target",
    "tvm.autotvm.get_config().define_reorder": "define_split",
    "tvm.build(s, [A, B]).time_evaluator('f', f_preproc='flush')": "il.bench.time",
    "tvm.placeholder((1,))": "in tvm.te",
    "isinstance(A, tvm.tir.Block)": "Coming from TVM",
    "1 == tvm.nothing": "Coming from TVM",
    "bool(tvm.nothing)": "Coming from TVM",
    "class Mine(tvm.Object): pass": "Coming from TVM",
}


@pytest.mark.parametrize(("code", "advice"), LACKING.items(), ids=LACKING)
def test_using_what_it_lacks_names_the_replacement(tvm, doubling, code, advice):
    s, (A, B) = doubling
    with pytest.raises(il.Error, match=advice):
        exec(code, {"tvm": tvm, "s": s, "A": A, "B": B})


def test_our_own_classes_and_values_stay_as_they_are(tvm, doubling):
    s, (_, B) = doubling
    assert hasattr(s[B], "pragma")
    assert not hasattr(il.te.create_schedule(B.op)[B], "pragma")
    assert not hasattr(il.tir.ir_builder.create(), "pointer")
    assert il.te.max_value("float32").value == float("inf")


def test_the_testing_helpers(tvm):
    testing = tvm.testing
    assert testing.requires_cuda(testing.uses_gpu(len))([1]) == 1
    with pytest.raises(unittest.SkipTest, match="tensorcore"):
        testing.requires_tensorcore(len)([])
    assert testing.device_enabled("opencl -device=intel_graphics")
    assert not testing.device_enabled("vulkan") and not tvm.runtime.enabled("stackvm")

    def with_device(target, dev): ...

    def without(target): ...

    decorate = testing.parametrize_targets("llvm", "metal")
    assert decorate(with_device).pytestmark[0].args[1] == [("llvm", tvm.cpu())]
    assert decorate(without).pytestmark[0].args == ("target", ["llvm"])
    testing.assert_allclose([1e-8], [0])
    for wrong in ([1.0, 1.0], [1.001]):
        with pytest.raises(AssertionError):
            testing.assert_allclose(wrong, [1.0])


def test_the_examples_of_the_manual_run(tvm):
    page = (Path(__file__).parents[2] / "docs" / "from-tvm.md").read_text("utf-8")
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(examples) == 2
    for example in examples:
        exec(example, {})
