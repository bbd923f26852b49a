"""Targets, arrays and modules."""

import tarfile
import warnings

import numpy as np
import pytest
from support import needs_c_compiler

import intrinlab as il

X = np.arange(10, dtype="float32")


def doubles(tvm, module):
    out = tvm.nd.empty((10,))
    module(tvm.nd.array(X), out)
    return np.array_equal(out.numpy(), 2 * X)


def test_a_target_and_its_options(tvm):
    Target = tvm.target.Target
    assert Target.current() is None
    with pytest.raises(tvm.TVMError, match="no current target"):
        Target.current(allow_none=False)
    with tvm.target.create("llvm -device=arm_cpu"), tvm.target.cuda(model="t4"):
        assert Target.current().max_num_threads == 1024
        assert Target.current().keys == ["cuda", "gpu"] and Target.current().model == "t4"
    target = Target({"kind": "llvm", "device": "arm_cpu", "mattr": ["+neon"]}, host="c")
    assert (target.kind.name, target.host.kind.name) == ("llvm", "c")
    assert target.keys == ["arm_cpu", "cpu"] and target.mattr == ["+neon"]
    assert Target.current() is None


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("tvm.build(s, args, 'llvm -mcp=haswell')", "each option of target"),
        ("tvm.build([tvm.lower(s, args)] * 2)", "names differ"),
        ("tvm.build(s)", "args must be a list"),
        ("tvm.nd.empty((-1,))", "each size in shape"),
        ("tvm.nd.array([1]).copyto([0])", "target must be an NDArray"),
        ("tvm.tir.decl_buffer((1,), elem_offset=4)", "must be 0"),
    ],
)
def test_bad_arguments(tvm, doubling, code, message):
    s, args = doubling
    with pytest.raises(tvm.TVMError, match=message):
        eval(code, {"tvm": tvm, "s": s, "args": args})


def test_arrays_are_copied_in_and_out(tvm):
    source = np.arange(6, dtype=">i4").reshape(2, 3).T
    a = tvm.nd.array(source, ctx=tvm.context("cuda", 0))
    source[0, 0] = a.asnumpy()[0, 1] = 99
    assert (a.shape, a.dtype, a.device) == ((3, 2), "int32", tvm.gpu(0))
    assert a.copyto(tvm.cpu()).numpy().tolist() == [[0, 3], [1, 4], [2, 5]]
    vectors = tvm.nd.empty((3,), "float32x2", tvm.cl(0))
    assert a.copyto(vectors).shape == (3,) and vectors.numpy()[2].tolist() == [2.0, 5.0]
    with pytest.raises(tvm.TVMError, match=r"must have shape \(3, 2\)"):
        a.copyfrom([1, 2])


def test_timing_counts_its_calls(tvm, te):
    ib = tvm.tir.ir_builder.create()
    count = ib.pointer("int32")
    count[0] += 1
    module = tvm.build(tvm.tir.PrimFunc([count], ib.get()), name="count")
    calls = tvm.nd.array(np.zeros(1, "int32"))
    timing = module.time_evaluator(module.entry_name, tvm.cpu(), number=4, repeat=3)(calls)
    assert calls.numpy() == 1 + 4 * 3
    assert len(timing.results) == 3 and timing.mean == np.mean(timing.results)
    module.time_evaluator("count", ctx=tvm.cpu(), number=1, min_repeat_ms=5)(calls)
    assert calls.numpy() > 15
    with pytest.raises(tvm.TVMError, match="name must be one of 'count'"):
        module.time_evaluator("other", tvm.cpu())


def test_lowered_functions_keep_their_loops_and_build_together(tvm, doubling):
    s, (A, B) = doubling
    first = tvm.lower(s, [A, B], name="first")
    s[B].vectorize(s[B].split(B.op.axis[0], 4)[1])
    second = tvm.lower(s, [A, B], name="second")
    assert "ramp" not in str(first) and "ramp" in str(second)
    module = tvm.build([first, second], target="llvm", target_host="llvm")
    assert doubles(tvm, module["first"]) and doubles(tvm, module.get_function("second"))
    with pytest.raises(tvm.TVMError, match="one function"):
        module.export_library("never.so")


def test_lowering_needs_no_output(tvm, doubling):
    s, (A, B) = doubling
    assert str(tvm.lower(s, [A], simple_mode=True)) == str(tvm.lower(s, [A, B]))


def test_binds_must_describe_the_array(tvm, te, doubling):
    s, (A, B) = doubling
    buffer = tvm.tir.decl_buffer(A.shape, elem_offset=te.size_var(), offset_factor=8)
    assert doubles(tvm, tvm.build(s, [buffer, B], binds={A: buffer}))
    with pytest.raises(tvm.TVMError, match="shape, dtype and strides"):
        tvm.build(s, [A, B], binds={A: tvm.tir.decl_buffer(A.shape, strides=[2])})


@needs_c_compiler
def test_saving_linking_and_loading(tvm, doubling):
    s, (A, B) = doubling
    s[B].parallel(B.op.axis[0])
    module = tvm.build(s, [A, B], name="twice")
    folder = tvm.contrib.utils.tempdir()
    module.save(folder.relpath("twice.o"))
    module.save(folder.relpath("twice.ll"))
    tvm.contrib.cc.create_shared(folder.relpath("linked.so"), [folder.relpath("twice.o")])
    module.export_library(folder.relpath("whole.so"))
    module.export_library(folder.relpath("packed.tar"))
    assert len(folder.listdir()) == 5 and tarfile.is_tarfile(folder / "packed.tar")
    assert "define" in (folder / "twice.ll").read_text()
    for name in ("linked.so", "whole.so", "packed.tar"):
        assert doubles(tvm, tvm.runtime.load_module(folder.relpath(name)))
    (folder / "packed.tar").write_bytes(b"something else")
    with pytest.raises(tvm.TVMError, match="cannot be loaded"):
        tvm.runtime.load_module(folder / "packed.tar")


def test_a_block_of_threads_sums_a_row(tvm, te):
    A = te.placeholder((3, 50), "int32")
    k = te.reduce_axis((0, 50))
    B = te.compute((3,), lambda i: te.sum(A[i, k], axis=k))
    s = te.create_schedule(B.op)
    parts = s.rfactor(B, s[B].split(k, factor=8)[1])
    thread = te.thread_axis("threadIdx.x")
    s[B].bind(s[B].op.axis[0], te.thread_axis("blockIdx.x"))
    s[B].bind(s[B].op.reduce_axis[0], thread)
    s[parts].compute_at(s[B], s[B].op.reduce_axis[0])
    s[B].set_store_predicate(thread.var.equal(0))
    lowered = tvm.lower(s.normalize(), [A, B])
    assert "threadIdx.x" in str(lowered)
    with tvm.target.Target("cuda"), warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        module = tvm.build(lowered)
    has_gpu = il.Target("cuda").runs_here
    assert module.kernel.engine == ("native" if has_gpu else "portable")
    assert has_gpu or "on this CPU" in str(said[0].message)
    assert "__global__" in module.imported_modules[0].get_source()
    x = np.arange(150, dtype="int32").reshape(3, 50)
    out = tvm.nd.empty((3,), "int32", tvm.cuda(0))
    module(tvm.nd.array(x, tvm.cuda(0)), out)
    assert np.array_equal(out.numpy(), x.sum(1))


def test_build_takes_a_dict_of_one_target(tvm, doubling):
    lowered = tvm.lower(*doubling)
    assert tvm.build({"llvm": lowered}, target="metal").type_key == "llvm"
    with pytest.raises(il.Error, match="one target"):
        tvm.build({"c": lowered, "llvm": lowered})


def test_a_temporary_folder_must_be_new_and_is_removed(tvm, tmp_path):
    with pytest.raises(FileExistsError):
        tvm.contrib.utils.tempdir(tmp_path)
    folder = tvm.contrib.utils.tempdir(tmp_path / "new")
    assert list(tmp_path.iterdir()) == [folder.path]
    del folder
    assert not list(tmp_path.iterdir())
