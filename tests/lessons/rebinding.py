"""Finds the names that would mean something else when a cell is run again after Run All."""

import ast
from collections import defaultdict

from lessons.reading import statements

COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
DEFINITIONS = ast.FunctionDef | ast.ClassDef


def events(node):
    """("bind", name), ("read", name) or ("read later", name), in the order that they happen."""
    if isinstance(node, ast.Name):
        yield "bind" if isinstance(node.ctx, ast.Store) else "read", node.id
    elif isinstance(node, ast.arg):
        yield "bind", node.arg
    elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        yield from [*events(node.value), ("read", node.target.id), ("bind", node.target.id)]
    elif isinstance(node, DEFINITIONS | COMPREHENSIONS | ast.Lambda):
        inside = [event for child in ast.iter_child_nodes(node) for event in events(child)]
        local = {name for kind, name in inside if kind == "bind"}
        kind = "read later" if isinstance(node, DEFINITIONS) else "read"
        yield from ((kind, name) for _, name in inside if name not in local)
        if isinstance(node, DEFINITIONS):
            yield "bind", node.name
    else:
        children = list(ast.iter_child_nodes(node))
        for child in reversed(children) if isinstance(node, ast.Assign) else children:
            yield from events(child)


def bound_names(statement):
    return {name for kind, name in events(statement) if kind == "bind"}


def rebound_names(cells):
    """Each name that several cells bind, though a function or another cell reads it."""
    binders, shared = defaultdict(list), set()
    for cell in cells:
        bound = set()
        for kind, name in (event for each in statements(cell) for event in events(each)):
            if kind == "bind":
                bound.add(name)
            elif kind == "read later" or name not in bound:
                shared.add(name)
        for name in bound:
            binders[name].append(cell.source.partition("\n")[0])
    return {name: binders[name] for name in sorted(shared) if len(binders[name]) > 1}
