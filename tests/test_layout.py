"""Which way imports run, and the tutorial."""

import ast
import graphlib
import re
import warnings

from synthetic import ROOT, TINY_BERT, check_reasons, finish

from protolens_jax import ProtoLensClassifier
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.runtime.errors import ProtoLensWarning

PACKAGE = ROOT / "protolens_jax"
LAYERS = [
    *("cli", "serve", "estimator", "functional", "runs", "pretraining", "summary", "editing", "recipes", "training"),
    *("evaluate", "storage", "inference", "report", "topics", "reader", "encoders", "model", "data", "tagger"),
    *("config", "runtime", "text"),
]
SOURCES = {".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text() for path in PACKAGE.rglob("*.py")}


def imports(module):
    for node in ast.walk(ast.parse(SOURCES[module])):
        if isinstance(node, ast.ImportFrom):
            source = ".".join([*module.split(".")[: -node.level], *filter(None, [node.module])])
            for name in (f"{source}.{alias.name}" for alias in node.names if source.startswith("protolens_jax.")):
                yield next(x for x in (name, source, f"{source}.__init__") if x in SOURCES)


def test_imports_run_down_the_layers_with_no_cycle():
    graph = {module: set(imports(module)) for module in SOURCES if module != "protolens_jax.__init__"}
    assert {module.split(".")[1] for module in graph} == {*LAYERS, "legacy"}
    place = {module: LAYERS.index(module.split(".")[1]) for module in graph if ".legacy." not in module}
    assert [(one, other) for one in place for other in graph[one] & set(place) if place[other] < place[one]] == []
    graphlib.TopologicalSorter(graph).prepare()  # It raises on a cycle.


def test_the_tutorial_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("protolens_jax.training.preparing.load_pretrained", lambda *_, **__: load_pretrained(TINY_BERT))
    names = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ProtoLensWarning)  # A random encoder learns little from real text.
        for block in re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text()):
            exec(block, names)
    check_reasons(names["explanation"])
    assert "Evidence for" in capsys.readouterr().out
    assert "Dull" in {prototype.name for prototype in ProtoLensClassifier.load("film-model").prototypes()}


def test_the_runtime_stands_alone_and_only_these_modules_call_legacy():
    def importing(*folders):
        return {module for module in SOURCES if any(other.split(".")[1] in folders for other in imports(module))}

    others = {module.split(".")[1] for module in SOURCES} - {"runtime", "text"}
    assert {module.split(".")[1] for module in importing(*others)} <= others
    callers = {module.removeprefix("protolens_jax.") for module in importing("legacy") if ".legacy." not in module}
    assert callers == {"storage.models", "runs.opening"}


def test_a_gpus_memory_is_not_claimed_in_advance(python):
    code = "import os; os.environ.pop(NAME, None); import protolens_jax; print(os.environ[NAME])"
    assert finish(python("-c", code.replace("NAME", "'XLA_PYTHON_CLIENT_PREALLOCATE'"))).strip() == "false"
