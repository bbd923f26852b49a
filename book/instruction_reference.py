"""Fills the instruction reference from the declarations."""

import itertools
import textwrap

from sphinx.application import Sphinx

from intrinlab import isa, viz

_ARCHITECTURES = {"x86": "x86", "aarch64": "AArch64", "arm": "ARMv7", "cuda": "NVIDIA GPUs"}


def _row(instruction: isa.Instruction) -> str:
    operands = ", ".join(f"`{var.name}: {var.dtype}`" for var in instruction.operands)
    needs = " or ".join(f"`{'+'.join(features)}`" for features in instruction.needs)
    llvm_name = f"<br>`{instruction.llvm_name}`" if instruction.llvm_name else ""
    return (
        f"| **`{instruction.name}`**{llvm_name} | {operands} → `{instruction.result_dtype}` "
        f"| {needs} | `{instruction.target}` |"
    )


def _family(mnemonic: str, members: list[isa.Instruction]) -> str:
    first = members[0]
    left = "result" if first.lane is None else "result[lane]"
    meaning = textwrap.fill(f"{left} = {first.meaning!r}", 88, subsequent_indent="    ")
    heading = "| Name, and LLVM's | Operands and result | Needs | Target |\n|---|---|---|---|"
    parts = [
        f"### {mnemonic}",
        *dict.fromkeys(member.doc for member in members),
        "\n".join([heading, *map(_row, members)]),
        f"```python\n# {first.name}\n{meaning}\n```",
        f"```{{raw}} html\n{viz.lanes(first).html}\n```",
    ]
    return "\n\n".join(parts)


def _add_instructions(app: Sphinx, docname: str, source: list[str]) -> None:
    if docname != "book/instructions":
        return
    app.env.note_reread()  # the page's own file does not change when a table does
    ordered = sorted(isa.instructions(), key=lambda x: (x.mnemonic, x.result_dtype.total_bits))
    searchable: set[str] = set()
    for arch, title in _ARCHITECTURES.items():
        source[0] += f"\n\n## {title}"
        own = [each for each in ordered if each.arch == arch]
        for mnemonic, group in itertools.groupby(own, lambda each: each.mnemonic):
            members = list(group)
            # The search ranks these names above any page that only mentions them.
            for name in sorted({mnemonic, *(member.name for member in members)} - searchable):
                source[0] += f"\n\n```{{instruction}} {name}\n```"
                searchable.add(name)
            source[0] += f"\n\n{_family(mnemonic, members)}"


def setup(app: Sphinx) -> None:
    app.add_crossref_type("instruction", "instruction", objname="instruction")
    app.connect("source-read", _add_instructions)
