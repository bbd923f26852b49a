"""No package uses another's private names. `make lint` holds the order of their imports."""

import ast
from collections import defaultdict
from pathlib import Path

import intrinlab

ROOT = Path(intrinlab.__file__).parent


def is_private(name):
    return name.startswith("_") and not name.endswith("_")


def private_names(source):
    """Those that it defines, and those that it imports or takes from an object."""
    defined, used = set(), set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
                defined.add(name)
            case ast.Attribute(ast.Name("self"), name, ast.Store()):
                defined.add(name)
            case ast.Attribute(_, name) | ast.alias(name):
                used.add(name)
    return set(filter(is_private, defined)), set(filter(is_private, used))


def test_both_kinds_of_use_are_seen():
    assert private_names("from a import _b\ndef _c(x): x._d") == ({"_c"}, {"_b", "_d"})


def test_no_private_member_is_used_across_packages():
    defined, used = defaultdict(set), defaultdict(set)
    for path in ROOT.rglob("*.py"):
        package = path.relative_to(ROOT).parts[0]
        own, taken = private_names(path.read_text("utf-8"))
        defined[package] |= own
        used[package] |= taken
    pythons_own = {"_replace", "_fields", "_name"}
    ours = set().union(*defined.values()) - pythons_own
    foreign = {package: (names & ours) - defined[package] for package, names in used.items()}
    assert {package: names for package, names in foreign.items() if names} == {}
