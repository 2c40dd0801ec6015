"""The report, an explanation in a notebook, and the server's pages. None loads anything from elsewhere."""

import collections
import itertools
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.report.changes import change
from protolens_jax.report.templating import filled
from protolens_jax.runtime.explain.summary import Case, Explained, influence
from protolens_jax.runtime.records import Confusion, Prototype
from protolens_jax.runtime.values import MAX_CHARACTERS

_CHARTS = {
    "Accuracy": {"training": "accuracy", "validation": "validation_accuracy"},
    "Loss": {"total": "loss", "cross-entropy": "cross_entropy"},
}


class Source(NamedTuple):
    """What a page is about: a model and its encoder, and the `rows` of `data` that its texts were taken from."""

    model: str
    encoder: str
    data: str = ""
    rows: int = 0
    edits: Sequence[Mapping[str, Any]] = ()
    shortcuts: Sequence[Mapping[str, Any]] = ()
    validated: bool = False
    """Whether the page shows the model as it was before it learned from those rows."""


def _gallery(prototypes: Sequence[Prototype], fired: collections.Counter[int]) -> dict[str, Any]:
    """What `prototypes.html` needs. `fired` counts the page's texts in which each is a reason."""
    ranked = sorted(prototypes, key=influence, reverse=True)
    return {
        "ranked": [(prototype, influence(prototype) / (influence(ranked[0]) or 1)) for prototype in ranked],
        "classes": list(prototypes[0].weights),
        "fired": fired,
    }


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
    source: Source,
    *,
    cases: Sequence[Case] = (),
    metrics: Mapping[str, Mapping[str, Any]] | None = None,
    confusions: Sequence[Confusion] = (),
    history: Sequence[Mapping[str, float]] = (),
) -> str:
    """A whole page. `metrics` maps the name of each split to its scores; the last is shown in full."""
    cases = [case._replace(row=case.row or number) for number, case in enumerate(cases, 1)]
    own = [sorted({reason.prototype for view in case.explanation.views for reason in view.reasons}) for case in cases]
    return filled(
        "report.html", "page.js", source=source, prototypes=prototypes, cases=cases, metrics=metrics or {},
        reasons=own, confusions=confusions, **_gallery(prototypes, collections.Counter(itertools.chain(*own))),
        charts={title: _chart(history, series) for title, series in _CHARTS.items()} if len(history) > 1 else {},
    )  # fmt: skip


def explanation_fragment(explanation: Explained) -> str:
    return filled("notebook.html", case=Case(explanation))


def trial_page(prototypes: Sequence[Prototype], source: Source) -> str:
    """The server's page, which asks `/view` for a `trial_fragment`."""
    gallery = _gallery(prototypes, collections.Counter())
    return filled("trial.html", "page.js", "trial.js", source=source, most=MAX_CHARACTERS, **gallery)


def trial_fragment(explanation: Any, before: Any, concerns: Sequence[str], model: str) -> str:
    """`concerns` say why the text needs review. Plus stays with the verdict `before`, even if that flips."""
    moved = before and change(before, explanation)
    flipped = bool(moved) and moved.rival is not None and moved.label != explanation.label
    return filled(
        "view.html", case=Case(explanation.against(moved.label) if flipped else explanation), sign=-1 if flipped else 1,
        moved=moved, concerns=concerns, model=model,
    )  # fmt: skip


def api_page(openapi: Mapping[str, Any], address: str) -> str:
    """With a whole `curl` call for each route of the server at `address`."""
    body = ["-H", "Content-Type: application/json", "-d", '{"texts": ["The room was filthy."]}']
    calls = {
        path: shlex.join(["curl", address.rstrip("/") + path, *body * ("post" in methods)])
        for path, methods in openapi["paths"].items()
    }
    return filled("api.html", api=openapi, calls=calls)
