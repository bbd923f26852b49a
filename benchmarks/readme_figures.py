"""Draws the README's two pictures."""

from __future__ import annotations

from pathlib import Path

import peers
from case import Setting
from ceilings import dot_peak
from matmul_int8 import product

import intrinlab as il
from intrinlab import bench, isa, viz

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def main() -> None:
    (IMAGES / "lanes.svg").write_text(viz.lanes(isa.lookup("vpdpbusd_128")).svg, "utf-8")
    peers.use_threads(1)
    setting = Setting("1 thread")
    case = product((1024, 1024, 1024), setting.peers_saturate, setting)
    entries = {f"NumPy, {name}": run for name, run in case.numpy.items()}
    entries |= {name: case.peers[name] for name in ("ONNX Runtime", "oneDNN")}
    result = bench.compare(
        entries | {"intrinlab": case.ours},
        seconds=2, operations=2 * 1024**3, ceiling=dot_peak("native", setting.peers_saturate),
    )  # fmt: skip
    title = f"uint8 × int8, 1024 × 1024 × 1024, on {il.Target('native').cpu}"
    (IMAGES / "speedup.png").write_bytes(viz.speedups(result, title)._repr_png_())


if __name__ == "__main__":
    main()
