"""The report, an explanation in a notebook, and the server's pages. None loads anything from elsewhere."""

import base64
import collections
import functools
import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jinja2
import markupsafe
import numpy as np

from protolens_jax.report.changes import change
from protolens_jax.report.info import edit_text
from protolens_jax.runtime.explain.summary import (
    Case,
    Explained,
    as_list,
    columns_text,
    influence,
    key_word_parts,
    label_text,
    resemblance,
    summarise,
)
from protolens_jax.runtime.records import Confusion, Prototype
from protolens_jax.text.display import visible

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


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("protolens_jax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, markupsafe.Markup) else visible(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"summarise": summarise, "resemblance": resemblance, "key_word_parts": key_word_parts}
    environment.globals |= {"label_text": label_text, "columns_text": columns_text, "edit_text": edit_text}
    environment.filters["names"] = lambda label: json.dumps([visible(name) for name in as_list(label)])
    return environment


@functools.cache
def _script(name: str) -> tuple[markupsafe.Markup, str]:
    """A page's one script, and the hash by which its security policy allows that script alone."""
    code = _templates().get_template(name).render()
    return markupsafe.Markup(code), base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()


def _by_class(prototypes: Sequence[Prototype]) -> dict[Any, list[tuple[Prototype, float]]]:
    """Each class's prototypes, with the part that each plays in its evidence, largest first."""
    groups: dict[Any, list[Prototype]] = {label: [] for label in prototypes[0].weights}
    for prototype in sorted(prototypes, key=influence, reverse=True):
        groups[prototype.label].append(prototype)
    totals = {label: sum(map(influence, group)) or 1.0 for label, group in groups.items()}
    return {label: [(p, influence(p) / totals[label]) for p in group] for label, group in groups.items()}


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
    fired = collections.defaultdict(list)
    for case in cases:
        for prototype in {reason.prototype for view in case.explanation.views for reason in view.reasons}:
            fired[prototype].append(case.row)
    page = _templates().get_template("report.html")
    return page.render(
        source=source,
        prototypes=prototypes,
        groups=_by_class(prototypes),
        cases=cases,
        shown={case.row for case in cases},
        fired=fired,
        metrics=metrics or {},
        confusions=confusions,
        charts={title: _chart(history, series) for title, series in _CHARTS.items()} if history else {},
        script=_script("filters.js"),
    )


def explanation_fragment(explanation: Explained) -> str:
    return _templates().get_template("notebook.html").render(case=Case(explanation))


def trial_page(prototypes: Sequence[Prototype], source: Source) -> str:
    """The server's page, which asks `/view` for a `trial_fragment`."""
    page = _templates().get_template("trial.html")
    return page.render(source=source, groups=_by_class(prototypes), fired={}, script=_script("trial.js"))


def trial_fragment(explanation: Explained, before: Explained | None, *, unfamiliar: bool) -> str:
    moved = before and change(before, explanation)
    return _templates().get_template("view.html").render(case=Case(explanation), moved=moved, unfamiliar=unfamiliar)


def api_page(openapi: Mapping[str, Any]) -> str:
    return _templates().get_template("api.html").render(api=openapi)
