"""Compiles a one-line wrapper of each C intrinsic, and reads its LLVM IR and its assembly."""

from __future__ import annotations

import re
import subprocess
from dataclasses import dataclass, field
from typing import NamedTuple

from headers import Headers, Intrinsic

# Enough to see through the header's own functions. More would rewrite the intrinsics themselves.
_TIDYING = "always-inline,sroa,early-cse,instsimplify,simplifycfg,adce"
_NOISE = r"\b(?:noundef|signext|zeroext|tail|nnan|nsz|reassoc|nsw|nuw|alignstack\(\d+\)) "
_TYPE = r"<[^<>]*>|\w+"


class Value(NamedTuple):
    type: str
    text: str  # a constant, or a name that starts with %

    @staticmethod
    def parse(text: str) -> Value:
        found = re.fullmatch(rf"({_TYPE}) (.*)", text.strip())
        return Value(*found.groups()) if found else Value("", text.strip())


class Step(NamedTuple):
    """One line of IR. The opcode of a call is the name of its function."""

    opcode: str
    operands: list[Value]
    type: str  # known only for calls and conversions


@dataclass
class Body:
    parameters: list[Value]
    steps: dict[str, Step] = field(default_factory=dict)
    result: Value = field(default=Value("void", ""))
    is_pure: bool = True

    def only_relabels(self, step: Step) -> bool:
        """Whether it changes no bit that counts. Masks are cut from, and padded to, 8 lanes."""
        is_mask = step.opcode == "shufflevector" and step.operands[0].type.endswith("i1>")
        return is_mask or step.opcode == "bitcast"

    def origin(self, value: Value) -> Value:
        while (step := self.steps.get(value.text)) and self.only_relabels(step):
            value = step.operands[0]
        return value

    @property
    def work(self) -> dict[str, Step]:
        return {name: step for name, step in self.steps.items() if not self.only_relabels(step)}

    def used_as(self, position: int) -> str:
        """The type in which a parameter is first worked on."""
        parameter = self.parameters[position]
        uses = (value for step in self.work.values() for value in step.operands)
        return next((x for x in uses if self.origin(x).text == parameter.text), parameter).type


def samples(intrinsic: Intrinsic) -> list[dict[int, int]]:
    """Values for the immediates: usual ones, each at its highest, and all at their lowest."""
    ranges = intrinsic.immediates
    usual = {n: min(low + 5, max(low, high - 1)) for n, (low, high) in ranges.items()}
    others = [usual | {n: high} for n, (_, high) in ranges.items()]
    return [usual, *others, {n: low for n, (low, _) in ranges.items()}] if ranges else [usual]


def parts(kind: str) -> list[str]:
    """A struct of NEON vectors, such as `uint8x16x2_t`, is passed as its members."""
    found = re.fullmatch(r"(\w+x\d+)x(\d)_t", kind)
    return [f"{found[1]}_t"] * int(found[2]) if found else [kind]


def _wrapper(name: str, intrinsic: Intrinsic, sample: dict[int, int], features: str) -> str:
    declared = []
    given: dict[int, object] = dict(sample)
    for position, kind in enumerate(intrinsic.parameters):
        if position not in sample:
            names = [f"p{position}_{n}" for n in range(len(parts(kind)))]
            declared += map(" ".join, zip(parts(kind), names, strict=True))
            given[position] = f"({kind}){{{{{', '.join(names)}}}}}" if names[1:] else names[0]
    heading = f"{intrinsic.result} {name}({', '.join(declared) or 'void'})"
    return f'__attribute__((target("{features}"))) {heading} {{ return {intrinsic.call(given)}; }}'


def _run(command: str, text: str) -> str:
    return subprocess.run(
        command.split(), input=text, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def compile_all(
    headers: Headers, intrinsics: list[Intrinsic]
) -> dict[Intrinsic, tuple[list[Body], list[list[str]]]]:
    """For each: its IR at each of its `samples`, and the two listings of the first."""
    lines = [
        _wrapper(f"w{n}_{k}", each, sample, ",".join(each.needs[0]))
        for n, each in enumerate(intrinsics)
        for k, sample in enumerate(samples(each))
    ]
    flags = ["-O1", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm", "-w", *headers.widest]
    compiled = headers.clang(lines, *flags)
    if compiled.returncode:
        raise RuntimeError(compiled.stderr)
    module = re.sub(_NOISE, "", _run(f"opt-22 -S -passes={_TIDYING}", compiled.stdout))
    bodies = _bodies(module)
    assembly = _assembly(module, intrinsics)
    return {
        each: ([bodies[f"w{n}_{k}"] for k in range(len(samples(each)))], assembly[f"w{n}_0"])
        for n, each in enumerate(intrinsics)
    }


def _split(text: str) -> list[Value]:
    """At the commas that are outside brackets."""
    return list(map(Value.parse, re.findall(r"(?:<[^<>]*>|\([^()]*\)|[^,])+", text)))


def _bodies(module: str) -> dict[str, Body]:
    pure_groups = re.findall(r"^attributes (#\d+) .*memory\(none\)", module, re.M)
    declared = re.findall(r"^declare .*@(\S+?)\(.* (#\d+)$", module, re.M)
    pure = {name for name, group in declared if group in pure_groups}
    bodies = {}
    definitions = re.findall(
        r"^define [^@]*@(w\d+_\d+)\(([^\n]*)\)[^\n]*\n(.*?)^}", module, re.M | re.S
    )
    for name, listed, text in definitions:
        body = bodies[name] = Body(_split(listed))
        for number, line in enumerate(re.findall(r"^  (?:(%\S+) = )?(\w+) ?(.*)", text, re.M)):
            target, opcode, rest = line
            if opcode == "ret":
                body.result = Value.parse(rest)
            elif call := opcode == "call" and re.match(r"(.*) @(\S+?)\((.*)\)", rest):
                body.steps[target or str(number)] = Step(call[2], _split(call[3]), call[1])
                body.is_pure &= call[2] in pure
            else:
                source, _, converted = re.sub(r"^[a-z]{2,3} (?=[<i])", "", rest).partition(" to ")
                operands = _split(source)  # in `add i8 %a, %b` the type is written once
                operands = [Value(x.type or operands[0].type, x.text) for x in operands]
                body.steps[target or str(number)] = Step(opcode, operands, converted)
                body.is_pure &= opcode != "call"  # of inline assembly
    return bodies


def _assembly(module: str, intrinsics: list[Intrinsic]) -> dict[str, list[list[str]]]:
    """The lines of each wrapper, compiled with just the features that it needs.

    x86 has twins for integers and floats, such as vpand and vandps, and LLVM swaps them freely. So
    there is a listing without that, and one with it.
    """

    def with_own_features(found: re.Match[str]) -> str:
        features = ",".join(f"+{name}" for name in intrinsics[int(found[2])].needs[0])
        return f'{found[1]} "target-features"="{features}" "min-legal-vector-width"="512" {{'

    module = re.sub(r"^define [^@]*@w\d+_[1-9].*?^}", "", module, flags=re.M | re.S)
    module = re.sub(r"^(define [^@]*@w(\d+)_0\(.*\)).*", with_own_features, module, flags=re.M)
    module = _run("opt-22 -S -O2", module)
    listings: dict[str, list[list[str]]] = {}
    for option in ("-opt-disable=x86-execution-domain-fix", ""):
        text = _run(f"llc-22 -O2 -x86-asm-syntax=intel {option}", module)
        for name, code in re.findall(r"^(w\d+_0):(.*?)^\.Lfunc_end", text, re.M | re.S):
            lines = re.findall(r"^\t(?:\{\w+\}\s+)?([a-z][^#/\n]*)", code, re.M)
            listings.setdefault(name, []).append(lines)
    return listings
