"""The style that ruff cannot check: one step to a line, and no comment in place of a module's boundary."""

import ast
import re

import pytest
from synthetic import ROOT

FILES = sorted(path for folder in ("protolens_jax", "benchmarks", "examples") for path in (ROOT / folder).rglob("*.py"))
LONGEST_PAIR = 60
"""An assignment such as `low, high = 0, 1` reads well if it is this short."""
DIVIDING_COMMENT = re.compile(r"(?<=\n\n)(?:# .*\n)+(?:\n|\Z)")


def is_packed(node):
    if not isinstance(node, ast.Assign):
        return False
    both_are_tuples = isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple)
    return both_are_tuples and len(ast.unparse(node)) > LONGEST_PAIR


def faults_in(source):
    nodes = list(ast.walk(ast.parse(source)))
    whole_conditions = {node.test for node in nodes if isinstance(node, ast.If | ast.While)}
    for node in nodes:
        if is_packed(node):
            yield node.lineno, "Give each assignment a line."
        elif isinstance(node, ast.NamedExpr) and node not in whole_conditions:
            yield node.lineno, "Assign this on a line of its own."
        elif isinstance(node, ast.IfExp) and isinstance(node.orelse, ast.IfExp):
            yield node.lineno, "Write this chain of conditions as statements."
    for comment in DIVIDING_COMMENT.finditer(source):
        yield source.count("\n", 0, comment.start()) + 1, "Make this section a module, or drop its heading."


@pytest.mark.parametrize(
    "source",
    [
        "explanations, truths = explain(model, texts), read_truths(table, column)",
        "print(size := 3)",
        "sign = 1 if up else -1 if down else 0",
        "one = 1\n\n# The other half.\n\ntwo = 2\n",
        "one = 1\n\n# The half that has moved.\n",
    ],
)
def test_each_kind_of_fault_is_found(source):
    assert len(list(faults_in(source))) == 1


def test_the_code_has_none():
    faults = [f"{path}:{line}: {advice}" for path in FILES for line, advice in faults_in(path.read_text("utf-8"))]
    assert len(FILES) > 100
    assert faults == []
