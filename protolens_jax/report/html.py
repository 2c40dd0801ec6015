"""The report, an explanation in a notebook, and the server's pages. None loads anything from elsewhere."""

import base64
import collections
import functools
import hashlib
import itertools
import json
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from markupsafe import Markup

from protolens_jax.report.terminal import edit_text
from protolens_jax.runtime.display import (
    Case,
    Explained,
    account_of,
    as_list,
    columns_text,
    influence,
    key_word_parts,
    label_text,
    origin,
    resemblance,
)
from protolens_jax.runtime.inputs import MAX_CHARACTERS
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.records import Confusion, Prototype
from protolens_jax.runtime.visible import one_line, visible

# Fill a template. Users' text stays text, and a page runs one script and loads nothing.

_LONGEST_WORD = 18
"""A longer word may break in the middle, since it would not fit in a narrow column."""
_FEW_CLASSES = 3
"""Up to this many classes have a fixed order on a page, as negative, neutral and positive do."""


def _name(label: Any) -> Markup:
    """A class's name, which breaks between its words, and within one only if that could not fit."""
    words = re.split(r"(?<=[_/.,])(?=[^\W\d])|(?<=[a-z])(?=[A-Z])", visible(label))
    long = any(len(part) > _LONGEST_WORD for word in words for part in word.split())
    return Markup('<bdi class="name{}">{}</bdi>').format(" long" * long, Markup("<wbr>").join(words))


def _keys(keys: Mapping[str, Any]) -> str:
    return json.dumps({name: list(map(visible, as_list(own))) for name, own in keys.items()}, separators=(",", ":"))


def plus_sign(explanation: Explained, label: Any = None, rival: Any = None) -> int:
    """Give 1 if a page shows evidence for `label` as plus, and -1 if that for `rival`. They default to the verdict's.

    A class should keep its colour and its sign from text to text. So among a few classes, plus is for the later of the
    two, and among several labels it is for the label. Among many classes no order could hold, and it is for `label`.
    """
    classes = list(explanation.baseline)
    label, rival = (explanation.label, explanation.rival) if label is None else (label, rival)
    if explanation.scale or len(classes) > _FEW_CLASSES:
        return 1
    if explanation.of_several:
        return 1 if label == classes[0] else -1
    return 1 if classes.index(label) > classes.index(rival) else -1


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("protolens_jax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else visible(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    functions = (account_of, resemblance, key_word_parts, label_text, columns_text, origin, edit_text, plus_sign)
    environment.globals |= {function.__name__: function for function in functions}
    environment.filters |= {"name": _name, "keys": _keys, "shown": visible, "one_line": one_line, "zip": zip}
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment


def render(template: str, *scripts: str, **values: Any) -> str:
    """Fill a template, in which users' text stays text. The `scripts` become one, which the page allows by its hash."""
    code = "\n".join(_templates().get_template(name).render() for name in scripts)
    script = Markup(code), base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    return _templates().get_template(template).render(script=script, **values)


# What moved when a text was changed.

_LEAST_MOVE = 0.05
"""A smaller change in a reason's support is not shown."""
_MOST_MOVES = 8
"""At most this many changes are shown."""


class Move(NamedTuple):
    """What a stretch gave the label before and after, or None where it was no reason."""

    text: str
    before: float | None
    after: float | None

    @property
    def size(self) -> float:
        return (self.after or 0.0) - (self.before or 0.0)


class Change(NamedTuple):
    """How the probability of `label` moved when a text was changed. With several labels, `rival` is None."""

    label: Any
    rival: Any
    before: str
    after: str
    moves: list[Move]
    new_reader: str | None


def change(before: Explained, after: Explained) -> Change:
    """Compare two explanations. It follows the class that is plus or, with several labels, the one that moved most."""
    if before.scale:
        label, rival = "rating", None
    elif before.views[0].of_several:
        label = max(before.probabilities, key=lambda name: abs(after.probabilities[name] - before.probabilities[name]))
        rival = None
    else:
        label = before.label
        rival = after.rival if after.label == before.label else after.label
        if plus_sign(before, label, rival) < 0:
            label, rival = rival, label
    old, new = collections.defaultdict[str, float](float), collections.defaultdict[str, float](float)
    for totals, explanation in ((old, before), (new, after)):
        for reason in explanation.reasons:
            totals[reason.text] += reason.contributions[label] - reason.contributions.get(rival, 0.0)
    moves = sorted((Move(text, old.get(text), new.get(text)) for text in old | new), key=lambda move: -abs(move.size))
    shown = [move for move in moves[:_MOST_MOVES] if abs(move.size) >= _LEAST_MOVE]
    then, now = (f"{x.label:.2f}" if x.scale else f"{x.probabilities[label]:.1%}" for x in (before, after))
    return Change(label, rival, then, now, shown, after.reader if after.reader != before.reader else None)


# The pages.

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
    name, data = (Path(path).resolve().name if isinstance(path, Path) else str(path) for path in (name, data))
    edits, shortcuts = model.provenance.edits, model.provenance.shortcuts
    return PageSource(name, model.title, data, rows, edits, shortcuts, several_labels=model.targets.several)


def _gallery(prototypes: Sequence[Prototype], source: PageSource, fired: collections.Counter[int]) -> dict[str, Any]:
    """What `prototypes.html` needs. `fired` counts the page's texts in which each is a reason."""
    ranked = sorted(prototypes, key=influence, reverse=True)
    classes = list(prototypes[0].weights)
    return {
        "ranked": [(prototype, influence(prototype) / (influence(ranked[0]) or 1)) for prototype in ranked],
        "classes": classes,
        "minus_class": classes[0] if len(classes) <= _FEW_CLASSES and not source.several_labels else None,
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
    own = [sorted({reason.prototype for view in case.explanation.views for reason in view.reasons}) for case in cases]
    scores = list(metrics.values())[-1] if metrics and cases else None
    totals, mistakes = (_totals(scores, confusions), _mistakes(scores)) if scores else ([], 0)
    return render(
        "report.html",
        "page.js",
        "report.js",
        source=source,
        prototypes=prototypes,
        cases=cases,
        metrics=metrics or {},
        reasons=own,
        confusions=confusions,
        totals=totals,
        mistakes=mistakes,
        charts={title: _chart(history, series) for title, series in _CHARTS.items()} if len(history) > 1 else {},
        **_gallery(prototypes, source, collections.Counter(itertools.chain(*own))),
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
    moved = before and change(before, explanation)
    sign = None
    if moved and moved.rival is not None and before.label != explanation.label:
        explanation = explanation.against(before.label)
        sign = 1 if explanation.label == moved.label else -1
    return render("view.html", case=Case(explanation), sign=sign, moved=moved, concerns=concerns, model=model)


def api_page(openapi: Mapping[str, Any], address: str) -> str:
    """Describe the API, with a whole `curl` call for each route of the server at `address`."""
    body = ["-H", "Content-Type: application/json", "-d", '{"texts": ["The room was filthy."]}']
    calls = {
        path: shlex.join(["curl", address.rstrip("/") + path, *body * ("post" in methods)])
        for path, methods in openapi["paths"].items()
    }
    return render("api.html", api=openapi, calls=calls)
