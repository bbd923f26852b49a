"""What the benchmarks share: a heading that names the machine, and rows of a Markdown table."""

from __future__ import annotations

import intrinlab as il

SECONDS = 1.0  # for each entry of a comparison
THREADS = sorted({1, min(2, il.get_num_threads())})


def heading(title: str, *columns: str) -> None:
    print(f"\n{title}, on {il.Target('native').cpu}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def ratio(value: float) -> str:
    return f"{value:.2f}×" if value < 100 else f"{value:.0f}×"
