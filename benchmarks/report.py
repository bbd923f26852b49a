"""The figures of all runs, as one Markdown table and one plot."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

from matplotlib.figure import Figure
from measuring import Figures
from tables import number, print_table

Runs = dict[str, list[Figures]]  # by the setting's name; all have the same cases
Row = tuple[Figures, ...]


def _over_numpy(figures: Figures) -> float | None:
    return min(figures.over_numpy.values(), default=None)


def _over_peer(figures: Figures) -> float | None:
    return min(figures.over_peers.values(), default=None)


def _peer_cell(figures: Figures) -> str:
    right = _over_peer(figures)
    wrong = min(figures.over_wrong_peers.values(), default=None)
    if wrong is None or (right is not None and right <= wrong):
        return number(right)
    return f"{number(right)} ({number(wrong)}†)" if right else f"{number(wrong)}†"


def _across(row: Row, cell: Callable[[Figures], str]) -> str:
    cells = list(map(cell, row))
    return "" if set(cells) == {"–"} else " / ".join(cells)


def _cells(row: Row) -> list[str]:
    first = row[0]
    plain = number(next(iter(first.over_numpy.values()))) if len(first.over_numpy) > 1 else ""
    return [
        f"`{first.kernel}`",
        first.label,
        _across(row, lambda x: number(x.seconds * 1e6)),
        plain,
        _across(row, lambda x: number(_over_numpy(x))),
        min(first.over_peers, key=first.over_peers.get, default=""),
        _across(row, _peer_cell),
        _across(row, lambda x: "–" if x.of_ceiling is None else f"{100 * x.of_ceiling:.0f}"),
        f"{max(x.peak_bytes for x in row) / 1024:,.0f}",
    ]


def _mean_cells(rows: list[Row]) -> list[str]:
    def means(ratio: Callable[[Figures], float | None]) -> str:
        runs = [[ratio(x) for x in run] for run in zip(*rows, strict=True)]
        return " / ".join(number(statistics.geometric_mean(x) if all(x) else None) for x in runs)

    label = f"**geometric mean of the {len(rows)} above**"
    return ["", label, "", "", means(_over_numpy), "", f"**{means(_over_peer)}**", "", ""]


def _body(runs: Runs) -> Iterator[list[str]]:
    rows = zip(*runs.values(), strict=True)
    for (_, in_mean), group in itertools.groupby(rows, lambda x: (x[0].kernel, x[0].in_mean)):
        alike = list(group)
        yield from map(_cells, alike)
        if in_mean:
            yield _mean_cells(alike)


def print_runs(runs: Runs) -> None:
    print(f"\nA cell with several figures gives them for: {' / '.join(runs)}.")
    print("† marks a peer whose result is wrong, because it saturates.")
    heads = ["Kernel", "Case", "µs", "× plain NumPy", "× best NumPy", "Fastest peer", "× peer"]
    print_table([*heads, "% of ceiling", "Peak KiB"], *_body(runs))


def plot_runs(runs: Runs, title: str, path: Path) -> None:
    labels = [f"{x.kernel}: {x.label}" for x in next(iter(runs.values()))]
    figure = Figure((11, 1.4 + 0.22 * len(labels)), layout="constrained")
    panels = {
        "Speedup over the best NumPy": _over_numpy,
        "Speedup over the fastest right peer": _over_peer,
        "Share of the ceiling": lambda x: x.of_ceiling,
    }
    for axes, (name, ratio) in zip(figure.subplots(1, 3, sharey=True), panels.items(), strict=True):
        for (setting, run), marker in zip(runs.items(), "os^D", strict=False):
            points = [(ratio(x), y) for y, x in enumerate(run) if ratio(x)]
            axes.plot([x for x, _ in points], [y for _, y in points], marker, ms=5, label=setting)
        if name.startswith("Speedup"):
            axes.set_xscale("log", base=2)
            axes.xaxis.set_major_formatter("{x:g}×")
        else:
            axes.set_xlim(left=0)
            axes.xaxis.set_major_formatter("{x:.0%}")
        axes.axvline(1, color="0.3", linewidth=1)
        axes.set_title(name, fontsize=10)
        axes.grid(color="0.9")
    first = figure.axes[0]
    first.set_yticks(range(len(labels)), labels, fontsize=8)
    first.set_ylim(len(labels) - 0.3, -0.7)
    figure.legend(*first.get_legend_handles_labels(), loc="outside lower center", ncols=len(runs))
    figure.suptitle(title)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
