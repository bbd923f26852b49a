"""Exported libraries: from C, from another process, and when they must be refused."""

import json
import re
import shutil
import subprocess
from ctypes import CFUNCTYPE, c_float
from pathlib import Path

import numpy as np
import pytest
from support import needs_c_compiler, run_in_child, vector_add

import intrinlab as il
from intrinlab import te, tir
from intrinlab.targets.machine import host

pytestmark = needs_c_compiler

# Users' stored libraries hold this format. Never edit it: add a new one beside it.
FORMAT_1 = """{"format": 1, "name": "pick rows", "symbol": "il_pick_rows", "target": "generic",
"triple": "TRIPLE", "features": [], "parallel": false, "parameters": [
{"name": "table", "dtype": "int16x2", "role": "input", "shape": [["+", ["parameter", 2], 1]]},
{"name": "rows", "dtype": "int32", "role": "input", "shape": [["parameter", 5]]},
{"name": "last", "dtype": "int64", "role": "count"},
{"name": "scale", "dtype": "float32", "role": "scalar"},
{"name": "out", "dtype": "float32", "role": "output", "shape": [["parameter", 5], 2]},
{"name": "n", "dtype": "int64", "role": "size"}],
"statuses": ["no such row"]}"""
PICK_ROWS_IN_C = """
#include <stdint.h>
int32_t il_pick_rows(const int16_t *table, const int32_t *rows, int64_t last, float scale,
                     float *out, int64_t n) {
    for (int64_t i = 0; i < 2 * n; ++i) {
        if (rows[i / 2] > last) return 1;
        out[i] = scale * table[2 * rows[i / 2] + i % 2];
    }
    return 0;
}
"""
TABLE = np.array([[1, 2], [3, 4], [5, 6]], "int16")


def pick_rows(target, kind="parallel"):
    last, n, scale = te.size_var("last"), te.var("n"), te.var("scale", "float32")
    table = tir.decl_buffer((last + 1,), "int16x2", "table")
    rows, out = tir.decl_buffer((n,), "int32", "rows"), tir.decl_buffer((n, 2), "float32", "out")
    ib = tir.ir_builder.create()
    with ib.for_range(0, n, kind=kind) as i:
        row = rows[i].astype("int64")
        ib.emit(tir.Assert((row >= 0) & (row <= last), "no such row"))
        ib.emit(out.vstore([i, 0], table[row].astype("float32") * scale))
    return il.build(ib.get(), [table, rows, last, scale, out], target, "pick rows", checked=False)


@pytest.fixture(scope="module", params=["c", "native"])
def library(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("my kernels") / "libpick.so"
    pick_rows(request.param).export_library(path)
    return path


def description_in(path):
    return json.loads(re.search(rb"intrinlab-kernel:(.*?)\0", path.read_bytes())[1])


def written_by_hand(folder, code=PICK_ROWS_IN_C, text=FORMAT_1, **changes):
    """A library that only the C compiler and the definition of the format had a hand in."""
    text = text.replace("TRIPLE", host().triple)
    text = json.dumps(json.loads(text) | changes) if changes else text
    source = f"{code}const char about[] = {json.dumps('intrinlab-kernel:' + text)};\n"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "old.so"]
    subprocess.run(command, input=source, text=True, check=True)
    return folder / "old.so"


def assert_picks_rows(f):
    f(TABLE, [2, 0], 2, 0.5, out := np.zeros((2, 2), "float32"))
    assert out.tolist() == [[2.5, 3], [0.5, 1]]
    with pytest.raises(il.KernelError, match=r"pick rows with .*: no such row"):
        f(TABLE, np.array([3, 0], "int32"), 2, 0.5, out)
    with pytest.raises(ValueError, match=r"table must have shape \(4, 2\)"):
        f(TABLE, [2, 0], 3, 0.5, out)
    with pytest.raises(ValueError, match="last must be between 0"):
        f(TABLE[:0], [2, 0], -1, 0.5, out)
    with pytest.raises(ValueError, match="out is an output, but the array is read-only"):
        f(TABLE, [2, 0], 2, 0.5, np.broadcast_to(out, (2, 2)))


def test_format_1_is_read(tmp_path):
    assert_picks_rows(il.load_module(written_by_hand(tmp_path)))


def test_format_1_is_written(tmp_path):
    pick_rows("generic", "serial").export_library(tmp_path / "new.so")
    found = description_in(tmp_path / "new.so")
    assert all(map(il.Target("generic").has, found["features"]))
    assert found | {"features": []} == json.loads(FORMAT_1.replace("TRIPLE", host().triple))


def test_format_1_has_these_size_operators_and_ignores_other_keys(tmp_path):
    k = ["parameter", 0]
    sizes = [["+", k, 9], ["-", 1, k], ["*", k, k], ["-", 0, ["//", k, 2]], ["%", k, 5],
             ["min", 4, ["*", k, k]], ["max", k, 1]]  # fmt: skip
    parameters = [
        {"name": "k", "dtype": "int32", "role": "scalar", "note": "ignored"},
        {"name": "A", "dtype": "bool", "role": "input", "shape": sizes},
    ]
    f = il.load_module(written_by_hand(tmp_path, parameters=parameters, note="ignored"))
    with pytest.raises(ValueError, match=r"must have shape \(6, 4, 9, 2, 2, 4, 1\)"):
        f(-3, np.zeros([1] * 7, bool))


def test_format_1_hands_parallel_loops_to_the_pool(tmp_path):
    code = """
    typedef int (*task)(void *, long long, long long);
    int (*il_pick_rows_parallel_for)(task, void *, long long, long long);
    static int fill(void *out, long long first, long long stop) {
        for (; first < stop; ++first) ((int *)out)[first] = first;
        return 0;
    }
    int il_pick_rows(int *out) { return il_pick_rows_parallel_for(fill, out, 2, 5); }
    """
    parameters = [{"name": "out", "dtype": "int32", "role": "output", "shape": [6]}]
    f = il.load_module(written_by_hand(tmp_path, code, parameters=parameters, parallel=True))
    f(out := np.zeros(6, "int32"))
    assert out.tolist() == [0, 0, 2, 3, 4, 0]


def run_c_program(source, library):
    program = library.with_name("main")
    flags = ["-Wall", "-Wextra", "-Werror", f"-I{library.parent}", f"-Wl,-rpath,{library.parent}"]
    command = ["cc", *flags, "-xc", "-", "-xnone", library, "-o", program]
    subprocess.run(command, input=source, text=True, check=True)
    return subprocess.run(program, capture_output=True, text=True, check=True).stdout


def test_a_c_program_calls_it_through_its_header(library):
    source = r"""
    #include <stdio.h>
    #include "libpick.h"
    #include "libpick.h"
    int main(void) {
        const int16_t table[] = {1, 2, 3, 4, 5, 6};
        const int32_t rows[] = {2, 0};
        float out[4];
        int good = il_pick_rows(table, rows, 2, 0.5f, out, 2);
        printf("%d %g %g %g %g ", good, out[0], out[1], out[2], out[3]);
        printf("%d", il_pick_rows(table, rows, 1, 0.5f, out, 2));
    }
    """
    assert run_c_program(source, library) == "0 2.5 3 0.5 1 1"
    assert "1: no such row" in library.with_suffix(".h").read_text()


def test_the_example_in_the_docs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "export.md").read_text()
    blocks = dict(reversed(re.findall(r"```(\w+)\n(.*?)```", page, re.S)))
    monkeypatch.chdir(tmp_path)
    exec(blocks["python"], {})
    assert run_c_program(blocks["c"], tmp_path / "libscale.so") == "2 4 6\n"
    found, shown = description_in(tmp_path / "libscale.so"), json.loads(blocks["json"])
    assert found | {key: shown[key] for key in ("triple", "features")} == shown


@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")
def test_the_header_suits_c_and_cpp_whatever_things_are_called(tmp_path):
    names = ["int", "class", "xor", "export", "linux", "2nd", "π", "a b", "a_b", "*/", "int32_t"]
    inputs = [te.placeholder((1,), name=name) for name in names]
    out = te.compute((1,), lambda i: sum(x[i] for x in inputs))
    il.build(te.create_schedule(out.op), [*inputs, out], name="*/").export_library(tmp_path / "k")
    for compiler in (["cc", "-xc"], ["c++", "-xc++"]):
        command = [*compiler, "-Wall", "-Werror", "-fsyntax-only", f"-I{tmp_path}", "-"]
        result = subprocess.run(command, input='#include "k.h"', text=True, capture_output=True)
        assert result.returncode == 0, result.stderr


def test_a_loaded_kernel_checks_its_calls_and_has_no_source(library):
    f = il.load_module(library)
    assert_picks_rows(f)
    for use in (f.get_source, lambda: f.lowered, lambda: f.export_library(library)):
        with pytest.raises(il.Error, match="holds only machine code"):
            use()


@pytest.mark.parametrize("library", ["native"], indirect=True)
def test_a_new_process_needs_only_the_one_file(library, tmp_path):
    moved = shutil.copy(library, tmp_path / "renamed é.bin")
    printed = run_in_child(f"""
        import os
        os.environ["CC"] = "no-such-compiler"
        os.chdir({str(tmp_path)!r})
        il.set_num_threads(3)
        rows, out = np.arange(1000, dtype="int32") % 3, np.zeros((1000, 2), "float32")
        il.load_module({moved.name!r})({TABLE.tolist()}, rows, 2, 2, out)
        print(np.array_equal(out, np.array({TABLE.tolist()})[rows] * 2))
    """)
    assert printed == "True\n"


def test_exporting_again_replaces_the_file_and_not_a_kernel_loaded_from_it(tmp_path):
    pick_rows("c").export_library(tmp_path / "k.so")
    old = il.load_module(tmp_path / "k.so")
    vector_add(name="pick rows").export_library(str(tmp_path / "k.so"))
    il.load_module(tmp_path / "k.so")([1, 2], [3, 4], out := np.zeros(2, "float32"))
    assert out.tolist() == [4, 6]
    assert_picks_rows(old)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"format": 2, "parameters": None}, "its format, 2, needs a newer intrinlab"),
     ({"triple": "riscv64-unknown-linux-gnu"}, "another kind of machine, riscv64"),
     ({"features": ["avx1024"]}, "CPU features that this one lacks: avx1024"),
     ({"format": 0}, "damaged"), ({"symbol": "il_other"}, "damaged"),
     ({"statuses": None}, "damaged"), ({"parallel": True}, "damaged"),
     ({"text": FORMAT_1[:100]}, "damaged"),
     *(({"text": FORMAT_1.replace(old, new)}, "damaged") for old, new in [
         ('"output"', '"outpus"'), ('"float32"', '"float33"'), ('"+"', '"?"'),
         ('"parameter", 5', '"parameter", 2'), ('"parameter", 2', '"parameter", 0'),
         ('"input", "shape": [["p', '"input", "shapf": [["p')])],
)  # fmt: skip
def test_a_description_that_does_not_suit_is_refused(tmp_path, changes, message):
    with pytest.raises(il.ArgumentValueError, match=f"old.so' cannot be loaded: .*{message}"):
        il.load_module(written_by_hand(tmp_path, **changes))


def test_a_library_for_a_cpu_with_more_features_is_refused(tmp_path):
    richer = {"x86": "llvm -mattr=+xop,+avx512f", "aarch64": "llvm -mcpu=a64fx -mattr=+sme2"}
    vector_add(target=richer[il.Target().arch]).export_library(tmp_path / "k.so")
    with pytest.raises(ValueError, match="CPU features that this one lacks"):
        il.load_module(tmp_path / "k.so")


@pytest.mark.parametrize("library", ["native"], indirect=True)
def test_damaged_and_foreign_files_are_refused_without_a_crash(library, tmp_path):
    content = library.read_bytes()
    after_description = content.index(b"\0", content.index(b"intrinlab-kernel:")) + 1
    files = {
        "empty": (b"", "no kernel description"),
        "header": (library.with_suffix(".h").read_bytes(), "no kernel description"),
        "ordinary": (content.replace(b"intrinlab-", b"something-"), "no kernel description"),
        "cut": (content[:after_description], "damaged"),
        "shifted": (b"\xef\xbb\xbf" + content, "damaged"),
        "as text": (content.replace(b"\n", b"\r\n"), "damaged"),
    }
    for name, (damaged, _) in files.items():
        (tmp_path / name).write_bytes(damaged)
    printed = run_in_child(f"""
        for name in {[*files, "missing", "."]}:
            try:
                il.load_module({str(tmp_path)!r} + "/" + name)
            except il.ArgumentValueError as error:
                print(str(error).partition("cannot be loaded")[2])
    """)
    messages = [*(message for _, message in files.values()), "No such file", "directory"]
    for message, line in zip(messages, printed.splitlines(), strict=True):
        assert message in line


def test_what_cannot_be_exported_leaves_no_file(tmp_path, monkeypatch):
    f, externs = vector_add(), {"mine": CFUNCTYPE(c_float)(lambda: 1)}
    calls_python = il.build(tir.Evaluate(tir.call_extern("float32", "mine")), [], externs=externs)
    for kernel, name, message in [
        (f, "k.h", "path must name a library"),
        (f, "", "path must name a library"),
        (f, "nowhere/k.so", "in a folder that exists"),
        (calls_python, "k.so", "calls mine, which externs= supplies"),
        (vector_add(target="armv7-neon"), "k.so", "only for this machine's architecture"),
    ]:
        with pytest.raises(il.Error, match=message):
            kernel.export_library(tmp_path / name)
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(il.CompileError, match=r"needs a C compiler.*no-such-compiler"):
        f.export_library(tmp_path / "k.so")
    assert not list(tmp_path.iterdir())
