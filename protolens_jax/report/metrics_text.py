"""A model's scores, and a table of runs, as text for a terminal."""

import shutil
from collections.abc import Mapping, Sequence
from typing import Any

from protolens_jax.report.terminal import aligned
from protolens_jax.runtime.errors import listing
from protolens_jax.runtime.records import PAIRS_SHOWN, Confusion
from protolens_jax.runtime.visible import one_line

_ROWS_OF_A_PAIR = 5
"""This many row numbers are shown for each pair of confused classes."""
_SCORES = {"accuracy": "accuracy", "micro_f1": "micro F1", "macro_f1": "macro F1", "auc": "AUC"}
_ERASURES = ("comprehensiveness", "sufficiency")


def _confusion_lines(metrics: Mapping[str, Any], confusions: Sequence[Confusion]) -> list[str]:
    """The matrix or, if it is too wide, the pairs that are confused most, and their rows where those are known."""
    names = metrics["classes"]
    matrix = metrics["confusion_matrix"]
    width = shutil.get_terminal_size((100, 0)).columns
    short_names = [one_line(name, 24) for name in names]
    matrix_rows = [[name, *map(str, row)] for name, row in zip(short_names, matrix, strict=True)]
    whole = aligned([["true \\ predicted", *short_names], *matrix_rows])
    if len(whole[0]) <= width:
        return whole

    room = max((width - 36) // 2, 24)
    rows = {(pair.truth, pair.predicted): listing(pair.rows, _ROWS_OF_A_PAIR) for pair in confusions}
    cells = []
    for truth, counts in zip(names, matrix, strict=True):
        for predicted, count in zip(names, counts, strict=True):
            if count and predicted != truth:
                cells.append((count, truth, predicted))
    table = [["commonest mistakes: true", "predicted", "texts", "rows" if rows else ""]]
    for count, truth, predicted in sorted(cells, key=lambda cell: -cell[0])[:PAIRS_SHOWN]:
        table.append([one_line(truth, room), one_line(predicted, room), str(count), rows.get((truth, predicted), "")])
    return aligned(table, left=(0, 1, 3))


def _figure(value: float | None, form: str = ".3f") -> str:
    return "undefined" if value is None else format(value, form)


def _faithfulness_lines(found: Mapping[str, Any]) -> list[str]:
    names = {"protolens": "listed reasons", "random": "random spans", "lime": "LIME's words"}
    prototypes = found["prototypes"]
    rows = ([names[method], *map(_figure, values.values())] for method, values in found["methods"].items())
    return [
        "",
        f"Faithfulness ({found['texts']:,} rows): the reasons that are listed hold "
        f"{_figure(found['share_of_words'], '.1%')} of the words, {_figure(found['words_per_span'], '.1f')} to a span",
        *aligned([["", "comprehensiveness (high is good)", "sufficiency (low is good)", "same label"], *rows]),
        f"Prototypes: {prototypes['distinct']} distinct of {prototypes['count']}, mean cosine "
        f"{prototypes['cosine']:.3f}, class purity {_figure(prototypes['purity'])}",
    ]


def _overlap_lines(found: Mapping[str, Any]) -> list[str]:
    precision, chance, recall, f1 = (_figure(found[name]) for name in ("precision", "chance", "recall", "f1"))
    return [
        "",
        f"Marks ({found['texts']:,} texts): precision {precision} ({chance} by chance), recall {recall}, F1 {f1}",
    ]


def _interval_lines(metrics: Mapping[str, Any]) -> list[str]:
    if "interval" not in metrics:
        return []
    how = f", by cross-validation in {metrics['folds']} folds" if "folds" in metrics else ""
    low, high = metrics["interval"]
    return [f"The 95% interval of that accuracy is {low:.3f} to {high:.3f}{how}."]


def _coverage_lines(metrics: Mapping[str, Any]) -> list[str]:
    if "coverage" not in metrics:
        return []
    supported = [row for row in metrics["coverage"] if row["answered"]]
    shares = ", ".join(f"{row['answered']:.0%} at {row['accuracy']:.0%} accuracy" for row in supported)
    promise = (
        f"Taking the most confident first, it can answer {shares}, by a 95% confidence bound."
        if supported
        else f"These {metrics['rows']:,} rows support no promise of {metrics['coverage'][0]['accuracy']:.0%} accuracy."
    )
    return [f"Mean confidence {metrics['mean_confidence']:.3f}. {promise}"]


def _trained_on_lines(metrics: Mapping[str, Any]) -> list[str]:
    seen = metrics.get("trained_on")
    if not seen:
        return []
    return [f"Left out: {seen['rows']:,} rows that the model was trained on, with accuracy {seen['accuracy']:.4f}."]


def _rating_headline(metrics: Mapping[str, Any]) -> str:
    return (
        f"mean absolute error {metrics['mae']:.3f}, where the median rating would give "
        f"{metrics['mae_of_the_median']:.3f}. R squared {_figure(metrics['r2'])}, and "
        f"{metrics['accuracy']:.1%} within {metrics['tolerance']:g}."
    )


def _class_headline(metrics: Mapping[str, Any]) -> str:
    start = f"micro F1 {metrics['micro_f1']:.4f}, all labels right" if "micro_f1" in metrics else "accuracy"
    auc = _figure(metrics["auc"], ".4f")
    return f"{start} {metrics['accuracy']:.4f}, macro F1 {metrics['macro_f1']:.4f}, AUC {auc}"


def _per_class_lines(metrics: Mapping[str, Any]) -> list[str]:
    table = [["class", "precision", "recall", "F1", "rows"]]
    for name, scores in metrics["per_class"].items():
        figures = [f"{scores[key]:.3f}" if scores["rows"] else "-" for key in ("precision", "recall", "f1")]
        table.append([one_line(name, 50), *figures, str(scores["rows"])])
    return aligned(table)


def metrics_text(metrics: Mapping[str, Any], title: str, confusions: Sequence[Confusion] = ()) -> str:
    if metrics.get("unmeasured"):
        return f"{title}: unmeasured, since no row had a label. Label some, as `protolens suggest` picks them."
    if not metrics["rows"]:
        return "\n".join([f"{title}: none, since no row is new to the model.", *_trained_on_lines(metrics)])
    title = f"{title} ({metrics['rows']:,} rows)"
    if "mae" in metrics:
        return "\n".join([f"{title}: {_rating_headline(metrics)}", *_trained_on_lines(metrics)])

    lines = [
        f"{title}: {_class_headline(metrics)}",
        *_trained_on_lines(metrics),
        *_interval_lines(metrics),
        *_coverage_lines(metrics),
        "",
        *_per_class_lines(metrics),
    ]
    if "confusion_matrix" in metrics:
        lines += ["", *_confusion_lines(metrics, confusions)]
    if "faithfulness" in metrics:
        lines += _faithfulness_lines(metrics["faithfulness"])
    if "rationales" in metrics:
        lines += _overlap_lines(metrics["rationales"])
    return "\n".join(lines)


def _run_cells(run: Mapping[str, Any]) -> dict[str, str]:
    cells = {"run": one_line(run["workdir"]), "rows": f"{run['rows']:,}"}
    cells |= {title: _figure(run[name], ".4f") for name, title in _SCORES.items() if name in run}
    if explained := run["explanations"]:
        for method, values in explained["methods"].items():
            prefix = "LIME " if method == "lime" else ""
            if method != "random":
                cells |= {prefix + name: _figure(values[name]) for name in _ERASURES}
        cells["words shown"] = _figure(explained["share_of_words"], ".0%")
    if "rationales" in run:
        cells["marks F1"] = _figure(run["rationales"]["f1"])
    if run["seconds"]:
        cells["minutes"] = f"{run['seconds']['total'] / 60:.1f}"
        if run["resumed_at_step"]:
            cells["minutes"] += " (resumed)"
    return cells


def runs_text(runs: Sequence[Mapping[str, Any]]) -> str:
    """A row for each record of `runs.comparison`. A dash is a figure that a run lacks."""
    cells = [_run_cells(run) for run in runs]
    titles = list(dict.fromkeys(title for row in cells for title in row))
    rows = [
        [*(row.get(title, "-") for title in titles), one_line(run["differences"], 1000)]
        for row, run in zip(cells, runs, strict=True)
    ]
    return "\n".join(aligned([[*titles, "differs from the first in"], *rows], left=(0, len(titles))))
