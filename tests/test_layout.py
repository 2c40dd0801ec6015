"""The rules of docs/architecture.md, and the tutorial."""

import ast
import graphlib
import re
import warnings

from synthetic import ROOT, TINY_BERT, check_reasons

from protolens_jax import ProtoLensClassifier
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.errors import ProtoLensWarning

PACKAGE = ROOT / "protolens_jax"
SOURCES = {".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text() for path in PACKAGE.rglob("*.py")}


def imports(module):
    for node in ast.walk(ast.parse(SOURCES[module])):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("protolens_jax."):
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield next(x for x in (name, node.module, f"{node.module}.__init__") if x in SOURCES)


def test_imports_run_down_the_documented_list_with_no_cycle():
    listing = (ROOT / "docs" / "architecture.md").read_text().split("## Layout")[1].split("```")[1]
    layers = re.findall(r"^(\w+)(?:/|\.py)", listing, re.MULTILINE)
    graph = {module: set(imports(module)) for module in SOURCES if module != "protolens_jax.__init__"}
    assert {module.split(".")[1] for module in graph} == set(layers)
    place = {module: layers.index(module.split(".")[1]) for module in graph}
    assert [(module, other) for module in graph for other in graph[module] if place[other] < place[module]] == []
    graphlib.TopologicalSorter(graph).prepare()  # It raises on a cycle.


def test_only_the_settings_know_an_encoders_kind_outside_encoders():
    asks = re.compile(
        r"""["']light["'](?!,? ?a hub)|encoder\.kind\b(?!=)|Light\w+|is_light|VectorEncoder|LexicalEncoder"""
    )
    code = {module: re.sub(r'(?s)""".*?"""', "", source) for module, source in SOURCES.items()}
    knowing = {module for module in code if ".encoders." not in module and asks.search(code[module])}
    assert knowing == {"protolens_jax.config.recipes"}


def test_the_tutorial_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "protolens_jax.encoders.transformer_kind.load_pretrained", lambda *_, **__: load_pretrained(TINY_BERT)
    )
    names = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ProtoLensWarning)  # A random encoder learns little from real text.
        for block in re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text()):
            exec(block, names)
    check_reasons(names["explanation"])
    assert "Evidence for" in capsys.readouterr().out
    assert "Dull" in {prototype.name for prototype in ProtoLensClassifier.load("film-model").prototypes()}
