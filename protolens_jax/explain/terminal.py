"""Explanations, prototypes and metrics as text for a terminal."""

import os
from collections.abc import Mapping, Sequence
from typing import IO, Any

from protolens_jax.explain.explanation import Evidence, Explanation
from protolens_jax.explain.prototypes import Prototype
from protolens_jax.explain.summary import summarise
from protolens_jax.text.display import one_line, visible

_FOR, _AGAINST, _BOLD = "4;36", "4;33", "1"
_WIDEST_MATRIX = 12
_CONFUSIONS_SHOWN = 10


def wants_colour(stream: IO[str]) -> bool:
    return not os.environ.get("NO_COLOR") and (stream.isatty() or bool(os.environ.get("FORCE_COLOR")))


def _phrase(item: Evidence | Prototype) -> str:
    name = f"{one_line(item.name)}: " if item.name else ""
    return f'{name}"{one_line(item.examples[0].text, 120)}"' + (" (typed)" if item.typed else "")


def explanation_text(explanation: Explanation, *, colour: bool) -> str:
    """The text with its strongest spans marked, then the reasons, which add up to the margin."""

    def paint(text: str, code: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if colour else text

    summary, label = summarise(explanation), one_line(explanation.label)
    marked = ""
    for piece in summary.pieces:
        text = visible(piece.text)
        marked += paint(text, _FOR if piece.leads[0].evidence.support > 0 else _AGAINST) if piece.leads else text
        marked += "".join(f"[{reason.mark}]" for reason in piece.ends)
    lines = [
        paint(f"{label} ({explanation.probabilities[explanation.label]:.1%})", _BOLD),
        *(f"  | {line}" for line in marked.splitlines()),
        *([f"  {summary.caution}"] if summary.caution else []),
        *(["  Path through the tree:"] if explanation.path else []),
        *(
            f"    {'yes' if step.above else 'no ':3}  Resembles {_phrase(step.evidence)} enough? "
            f"(prototype {step.evidence.prototype} scores {step.score:.2f}, and needs over {step.threshold:.2f})"
            for step in explanation.path
        ),
        f"  Evidence for {label} (+) or for {one_line(explanation.runner_up)} (-):",
    ]
    for reason in summary.reasons:
        evidence, (before, after) = reason.evidence, reason.wording
        lead = f"  {evidence.support:+6.2f}  "
        if reason.mark:
            lines.append(f"{lead}[{reason.mark}] " + ", ".join(f'"{one_line(s.text, 100)}"' for s in evidence.spans))
            lead = " " * 14
        detail = f"(prototype {evidence.prototype}, similarity {evidence.similarity:.2f})"
        lines.append(lead + " ".join(filter(None, (before, _phrase(evidence), after, detail))))
    totals = {"all other prototypes": summary.others, "starting point (bias)": summary.bias, "total": summary.margin}
    return "\n".join(lines + [f"  {value:+6.2f}  {name}" for name, value in totals.items()])


def _columns(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    justify = [str.ljust if index in left else str.rjust for index in range(len(widths))]
    return ["  ".join(f(cell, w) for f, cell, w in zip(justify, row, widths, strict=True)).rstrip() for row in rows]


def prototypes_text(prototypes: Sequence[Prototype]) -> str:
    rows = [
        [
            str(p.id),
            one_line(p.label, 40),
            f"{p.weights[p.label]:.2f}",
            f"{p.usage:.0%}",
            f"{p.examples[0].similarity:.2f}",
            _phrase(p),
        ]
        for p in prototypes
    ]
    return "\n".join(_columns([["id", "class", "weight", "usage", "cosine", "phrase"], *rows], left=(1, 5)))


def confusions(metrics: Mapping[str, Any]) -> list[tuple[int, Any, Any]] | None:
    """The commonest mistakes as (count, true, predicted), if there are too many classes to show the matrix."""
    names = metrics["classes"]
    if len(names) <= _WIDEST_MATRIX:
        return None
    cells = [
        (n, names[i], names[j])
        for i, row in enumerate(metrics["confusion_matrix"])
        for j, n in enumerate(row)
        if n and i != j
    ]
    return sorted(cells, key=lambda cell: -cell[0])[:_CONFUSIONS_SHOWN]


def _figure(value: float | None, form: str = ".3f") -> str:
    return "undefined" if value is None else format(value, form)


def _faithfulness_lines(found: Mapping[str, Any]) -> list[str]:
    names, prototypes = (
        {"protolens": "top spans", "random": "random spans", "lime": "LIME's words"},
        found["prototypes"],
    )
    rows = ([names[method], *map(_figure, values.values())] for method, values in found["methods"].items())
    return [
        "",
        f"Faithfulness ({found['texts']:,} rows): the spans of the top {found['top']} prototypes hold "
        f"{_figure(found['share_of_words'], '.1%')} of the words, {_figure(found['words_per_span'], '.1f')} to a span",
        *_columns([["", "comprehensiveness (high is good)", "sufficiency (low is good)", "same label"], *rows]),
        f"Prototypes: {prototypes['distinct']} distinct of {prototypes['count']}, mean cosine "
        f"{prototypes['cosine']:.3f}, class purity {_figure(prototypes['purity'])}",
    ]


def _overlap_lines(found: Mapping[str, Any]) -> list[str]:
    precision, chance, recall, f1 = (_figure(found[name]) for name in ("precision", "chance", "recall", "f1"))
    return [
        "",
        f"Marks ({found['texts']:,} texts): precision {precision} ({chance} by chance), recall {recall}, F1 {f1}",
    ]


def metrics_text(metrics: Mapping[str, Any], title: str) -> str:
    auc = _figure(metrics["auc"], ".4f")
    head = f"{title} ({metrics['rows']:,} rows): "
    head += f"accuracy {metrics['accuracy']:.4f}, macro F1 {metrics['macro_f1']:.4f}, AUC {auc}"
    per_class = [
        [
            one_line(name, 50),
            *(f"{row[key]:.3f}" if row["rows"] else "-" for key in ("precision", "recall", "f1")),
            str(row["rows"]),
        ]
        for name, row in metrics["per_class"].items()
    ]
    if (mistakes := confusions(metrics)) is None:
        names = [one_line(name, 24) for name in metrics["classes"]]
        body = ([name, *map(str, row)] for name, row in zip(names, metrics["confusion_matrix"], strict=True))
        matrix = _columns([["true \\ predicted", *names], *body])
    else:
        body = ([one_line(true, 50), one_line(predicted, 50), str(count)] for count, true, predicted in mistakes)
        matrix = _columns([["commonest mistakes: true", "predicted", "rows"], *body], left=(0, 1))
    lines = [head, "", *_columns([["class", "precision", "recall", "F1", "rows"], *per_class]), "", *matrix]
    lines += _faithfulness_lines(metrics["faithfulness"]) if "faithfulness" in metrics else []
    return "\n".join(lines + (_overlap_lines(metrics["rationales"]) if "rationales" in metrics else []))
