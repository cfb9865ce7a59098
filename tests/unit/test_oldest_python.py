"""What Python 3.9 cannot run, though it parses, and though ruff and mypy let it pass."""

import ast

import pytest

from support import ROOT

TYPE_PLACES = ("annotation", "returns")


def evaluated_nodes(node):
    """Annotations are left out, since `from __future__ import annotations` keeps them as text."""
    yield node
    for name, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and name not in TYPE_PLACES:
                yield from evaluated_nodes(child)


def is_a_type(node):
    if isinstance(node, ast.Constant):
        return node.value is None
    return isinstance(node, ast.Name) and node.id in ("int", "float", "str", "bytes", "bool")


def evaluated_unions(source):
    return [
        node.lineno
        for node in evaluated_nodes(ast.parse(source))
        if isinstance(node, ast.BinOp) and (is_a_type(node.left) or is_a_type(node.right))
    ]


def test_the_search_tells_an_evaluated_union_from_an_annotation():
    assert evaluated_unions("a: int | None = 1 | 2\nb = Counter[Process | None]()") == [2]


@pytest.mark.parametrize("folder", ["tools", "analysis"])
def test_no_union_of_types_is_evaluated(folder):
    found = {path: evaluated_unions(path.read_text()) for path in (ROOT / folder).rglob("*.py")}
    assert found and not {path: lines for path, lines in found.items() if lines}
