"""The report, and an explanation in a notebook. Neither holds a script or refers to another file."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jinja2
import markupsafe
import numpy as np

from protolens_jax.explain.explanation import Explanation, Explanations
from protolens_jax.explain.prototypes import TOP, Prototype
from protolens_jax.explain.summary import summarise
from protolens_jax.explain.terminal import confusions
from protolens_jax.text.display import visible
from protolens_jax.trained import TrainedModel

_CASES, _MISTAKES = 40, 15
_CHARTS = {
    "Accuracy": {"training": "accuracy", "validation": "validation_accuracy"},
    "Loss": {"total": "loss", "cross-entropy": "cross_entropy"},
}


class Case(NamedTuple):
    """An explained text, with its true label and its row in a file where those are known."""

    explanation: Explanation
    truth: Any = None
    row: int | None = None


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("protolens_jax.explain"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, markupsafe.Markup) else visible(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"summarise": summarise, "confusions": confusions, "top": TOP}
    return environment


def sample_cases(model: TrainedModel, texts: Sequence[str], labels: np.ndarray, logits: np.ndarray) -> list[Case]:
    """A random sample of scored texts, in which mistakes have a fixed share."""
    order = np.random.default_rng(0).permutation(len(labels))
    wrong = (logits.argmax(axis=1) != labels)[order]
    mistakes = order[wrong][:_MISTAKES]
    chosen = np.concatenate([order[~wrong][: _CASES - len(mistakes)], mistakes]).tolist()
    explanations, classes = Explanations(model, [texts[row] for row in sorted(chosen)]), model.classes.tolist()
    return [
        Case(explanation, classes[labels[row]]) for explanation, row in zip(explanations, sorted(chosen), strict=True)
    ]


def _chart(history: Sequence[Mapping[str, float]], series: Mapping[str, str]) -> dict[str, Any]:
    """Points for each series, from 0 to 1 on both axes, and the values at the ends of the y axis."""
    values = np.array([[record[key] for record in history] for key in series.values()])
    low, high = values.min(), max(values.max(), values.min() + 0.01)
    xs = np.linspace(0, 1, len(history))
    lines = {
        name: list(zip(xs, (row - low) / (high - low), strict=True)) for name, row in zip(series, values, strict=True)
    }
    return {"low": low, "high": high, "epochs": len(history), "lines": lines}


def report(
    prototypes: Sequence[Prototype],
    *,
    cases: Sequence[Case] = (),
    metrics: Mapping[str, Mapping[str, Any]] | None = None,
    history: Sequence[Mapping[str, float]] = (),
) -> str:
    """A whole page. `metrics` maps the name of each split to its scores; the last is shown in full."""
    charts = {title: _chart(history, series) for title, series in _CHARTS.items()} if history else {}
    page = _templates().get_template("report.html")
    return page.render(prototypes=prototypes, cases=cases, metrics=metrics or {}, charts=charts)


def explanation_fragment(explanation: Explanation) -> str:
    return _templates().get_template("notebook.html").render(case=Case(explanation))
