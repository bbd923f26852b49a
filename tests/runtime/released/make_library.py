"""How libgather.so was made, by the release 84faa14 on x86-64 Linux. Never make it again."""

import intrinlab as il
from intrinlab import te

size, n, factor = te.size_var("size"), te.size_var("n"), te.var("factor", "float32")
table = te.placeholder((size,), "float32", "table")
rows = te.placeholder((n,), "int32", "rows")
out = te.compute((n,), lambda i: table[rows[i]] * factor, "out")
s = te.create_schedule(out.op)
s[out].parallel(out.op.axis[0])
il.build(s, [table, rows, factor, out], "generic", "gather").export_library("libgather.so")
