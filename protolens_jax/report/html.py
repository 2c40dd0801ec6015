"""The report, an explanation in a notebook, and the server's pages. None loads anything from elsewhere."""

import collections
import itertools
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.report.moves import compare_explanations
from protolens_jax.report.rendering import FEW_CLASSES, render
from protolens_jax.runtime.display import (
    Case,
    Explained,
    influence,
)
from protolens_jax.runtime.inputs import MAX_CHARACTERS
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.records import Confusion, Prototype
from protolens_jax.runtime.visible import visible

_CHARTS = {
    "Accuracy": {"training": "accuracy", "validation": "validation_accuracy"},
    "Loss": {"total": "loss", "cross-entropy": "cross_entropy"},
}


class PageSource(NamedTuple):
    """What a page is about: a model and its encoder, and the `rows` of `data` that its texts were taken from."""

    model: str
    encoder: str
    data: str = ""
    rows: int = 0
    edits: Sequence[Mapping[str, Any]] = ()
    shortcuts: Sequence[Mapping[str, Any]] = ()
    validated: bool = False
    """Whether the page shows the model as it was before it learned from those rows."""
    several_labels: bool = False


def source_of(model: Model, name: object, data: object = "", rows: int = 0) -> PageSource:
    """How a page names `model`, which is saved as `name`, and the `rows` of `data` that its texts are from.

    A page is made to be sent on, so it gives no more of a path than its last part.
    """

    def last_part(path: object) -> str:
        return path.resolve().name if isinstance(path, Path) else str(path)

    return PageSource(
        model=last_part(name),
        encoder=model.title,
        data=last_part(data),
        rows=rows,
        edits=model.provenance.edits,
        shortcuts=model.provenance.shortcuts,
        several_labels=model.targets.several,
    )


def _gallery(prototypes: Sequence[Prototype], source: PageSource, fired: collections.Counter[int]) -> dict[str, Any]:
    """What `prototypes.html` needs. `fired` counts the page's texts in which each is a reason."""
    ranked = sorted(prototypes, key=influence, reverse=True)
    greatest_influence = influence(ranked[0]) or 1
    classes = list(prototypes[0].weights)
    return {
        "ranked": [(prototype, influence(prototype) / greatest_influence) for prototype in ranked],
        "classes": classes,
        "minus_class": classes[0] if len(classes) <= FEW_CLASSES and not source.several_labels else None,
        "fired": fired,
    }


def _chart(history: Sequence[Mapping[str, float]], series: Mapping[str, str]) -> dict[str, Any]:
    """Points for each series, from 0 to 1 on both axes, and the values at the ends of the y axis."""
    values = np.array([[record[key] for record in history] for key in series.values()])
    low = values.min()
    high = max(values.max(), low + 0.01)
    xs = np.linspace(0, 1, len(history))
    heights = (values - low) / (high - low)
    lines = {name: list(zip(xs, ys, strict=True)) for name, ys in zip(series, heights, strict=True)}
    return {"low": low, "high": high, "epochs": len(history), "lines": lines}


def _mistakes(scores: Mapping[str, Any]) -> int:
    return round(float(scores["rows"] * (1 - scores["accuracy"])))


def _totals(scores: Mapping[str, Any], confusions: Sequence[Confusion]) -> list[tuple[dict[str, str], int]]:
    """For each set of filters that a link of the report makes, how many of all the scored texts pass it."""
    totals: list[tuple[dict[str, str], int]] = [({}, scores["rows"]), ({"mistake": "yes"}, _mistakes(scores))]
    totals += [({"truth": visible(name)}, own["rows"]) for name, own in scores.get("per_class", {}).items()]
    for pair in confusions:
        totals.append(({"truth": visible(pair.truth), "predicted": visible(pair.predicted)}, len(pair.rows)))
    return totals


def report(
    prototypes: Sequence[Prototype],
    source: PageSource,
    *,
    cases: Sequence[Case] = (),
    metrics: Mapping[str, Mapping[str, Any]] | None = None,
    confusions: Sequence[Confusion] = (),
    history: Sequence[Mapping[str, float]] = (),
) -> str:
    """A whole page. `metrics` maps the name of each split to its scores; the last is shown in full."""
    cases = [case._replace(row=case.row or number) for number, case in enumerate(cases, 1)]
    prototypes_of_cases = [
        sorted({reason.prototype for view in case.explanation.views for reason in view.reasons}) for case in cases
    ]
    fired = collections.Counter(itertools.chain(*prototypes_of_cases))
    totals, mistakes = [], 0
    if metrics and cases:
        scores = list(metrics.values())[-1]
        totals = _totals(scores, confusions)
        mistakes = _mistakes(scores)
    return render(
        "report.html",
        "page.js",
        "report.js",
        source=source,
        prototypes=prototypes,
        cases=cases,
        metrics=metrics or {},
        reasons=prototypes_of_cases,
        confusions=confusions,
        totals=totals,
        mistakes=mistakes,
        charts={title: _chart(history, series) for title, series in _CHARTS.items()} if len(history) > 1 else {},
        **_gallery(prototypes, source, fired),
    )


def explanation_fragment(explanation: Explained) -> str:
    return render("notebook.html", case=Case(explanation))


def trial_page(prototypes: Sequence[Prototype], source: PageSource) -> str:
    """The server's page, which asks `/view` for a `trial_fragment`."""
    gallery = _gallery(prototypes, source, collections.Counter())
    return render("trial.html", "page.js", "trial.js", source=source, most=MAX_CHARACTERS, **gallery)


def trial_fragment(explanation: Any, before: Any, concerns: Sequence[str], model: str) -> str:
    """Draw the server's view of one text. `concerns` say why it needs review.

    If a text `before` is compared and the verdict has flipped, the two verdicts keep the signs of the comparison.
    """
    moved = before and compare_explanations(before, explanation)
    sign = None
    if moved and moved.rival is not None and before.label != explanation.label:
        explanation = explanation.against(before.label)
        sign = 1 if explanation.label == moved.label else -1
    return render("view.html", case=Case(explanation), sign=sign, moved=moved, concerns=concerns, model=model)


def api_page(openapi: Mapping[str, Any], address: str) -> str:
    """Describe the API, with a whole `curl` call for each route of the server at `address`."""
    body = ["-H", "Content-Type: application/json", "-d", '{"texts": ["The room was filthy."]}']
    calls = {}
    for path, methods in openapi["paths"].items():
        command = ["curl", address.rstrip("/") + path]
        if "post" in methods:
            command += body
        calls[path] = shlex.join(command)
    return render("api.html", api=openapi, calls=calls)
