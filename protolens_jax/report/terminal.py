"""Prototypes, scores, summaries and explanations as text for a terminal."""

import os
import shutil
from collections.abc import Mapping, Sequence
from typing import IO, Any

from protolens_jax.runtime.errors import listing
from protolens_jax.runtime.records import PAIRS_SHOWN, Confusion, Prototype
from protolens_jax.runtime.terminal import phrase_text
from protolens_jax.runtime.visible import one_line, visible

# Explanations, prototypes and metrics as text for a terminal.

_ROWS_OF_A_PAIR = 5
"""This many row numbers are shown for each pair of confused classes."""
_SCORES = {"accuracy": "accuracy", "micro_f1": "micro F1", "macro_f1": "macro F1", "auc": "AUC"}
_ERASURES = ("comprehensiveness", "sufficiency")


def wants_colour(stream: IO[str]) -> bool:
    return not os.environ.get("NO_COLOR") and (stream.isatty() or bool(os.environ.get("FORCE_COLOR")))


def aligned(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> list[str]:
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
            "-" if p.n_texts is None else str(p.n_texts),
            f"{p.examples[0].similarity:.2f}",
            phrase_text(p.text, p),
        ]
        for p in prototypes
    ]
    return "\n".join(aligned([["id", "class", "weight", "usage", "texts", "cosine", "phrase"], *rows], left=(1, 6)))


def _confusion_lines(metrics: Mapping[str, Any], confusions: Sequence[Confusion]) -> list[str]:
    """The matrix or, if it is too wide, the pairs that are confused most, and their rows where those are known."""
    names, matrix = metrics["classes"], metrics["confusion_matrix"]
    short, width = [one_line(name, 24) for name in names], shutil.get_terminal_size((100, 0)).columns
    whole = aligned(
        [["true \\ predicted", *short], *([x, *map(str, row)] for x, row in zip(short, matrix, strict=True))]
    )
    if len(whole[0]) <= width:
        return whole
    room = max((width - 36) // 2, 24)
    rows = {(pair.truth, pair.predicted): listing(pair.rows, _ROWS_OF_A_PAIR) for pair in confusions}
    cells = [(n, names[i], names[j]) for i, row in enumerate(matrix) for j, n in enumerate(row) if n and i != j]
    commonest = sorted(cells, key=lambda cell: -cell[0])[:PAIRS_SHOWN]
    body = ([one_line(a, room), one_line(b, room), str(count), rows.get((a, b), "")] for count, a, b in commonest)
    return aligned([["commonest mistakes: true", "predicted", "texts", "rows" * bool(rows)], *body], left=(0, 1, 3))


def _figure(value: float | None, form: str = ".3f") -> str:
    return "undefined" if value is None else format(value, form)


def _faithfulness_lines(found: Mapping[str, Any]) -> list[str]:
    names, prototypes = (
        {"protolens": "listed reasons", "random": "random spans", "lime": "LIME's words"},
        found["prototypes"],
    )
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
    if not (seen := metrics.get("trained_on")):
        return []
    return [f"Left out: {seen['rows']:,} rows that the model was trained on, with accuracy {seen['accuracy']:.4f}."]


def metrics_text(metrics: Mapping[str, Any], title: str, confusions: Sequence[Confusion] = ()) -> str:
    if metrics.get("unmeasured"):
        return f"{title}: unmeasured, since no row had a label. Label some, as `protolens suggest` picks them."
    if not metrics["rows"]:
        return "\n".join([f"{title}: none, since no row is new to the model.", *_trained_on_lines(metrics)])
    if "mae" in metrics:
        head = (
            f"{title} ({metrics['rows']:,} rows): mean absolute error {metrics['mae']:.3f}, where the median rating "
            f"would give {metrics['mae_of_the_median']:.3f}. R squared {_figure(metrics['r2'])}, and "
            f"{metrics['accuracy']:.1%} within {metrics['tolerance']:g}."
        )
        return "\n".join([head, *_trained_on_lines(metrics)])
    auc = _figure(metrics["auc"], ".4f")
    head = f"{title} ({metrics['rows']:,} rows): "
    head += f"micro F1 {metrics['micro_f1']:.4f}, all labels right" if "micro_f1" in metrics else "accuracy"
    head += f" {metrics['accuracy']:.4f}, macro F1 {metrics['macro_f1']:.4f}, AUC {auc}"
    per_class = [
        [
            one_line(name, 50),
            *(f"{row[key]:.3f}" if row["rows"] else "-" for key in ("precision", "recall", "f1")),
            str(row["rows"]),
        ]
        for name, row in metrics["per_class"].items()
    ]
    matrix = ["", *_confusion_lines(metrics, confusions)] if "confusion_matrix" in metrics else []
    lines = [
        head,
        *_trained_on_lines(metrics),
        *_interval_lines(metrics),
        *_coverage_lines(metrics),
        "",
        *aligned([["class", "precision", "recall", "F1", "rows"], *per_class]),
        *matrix,
    ]
    lines += _faithfulness_lines(metrics["faithfulness"]) if "faithfulness" in metrics else []
    return "\n".join(lines + (_overlap_lines(metrics["rationales"]) if "rationales" in metrics else []))


def _run_cells(run: Mapping[str, Any]) -> dict[str, str]:
    explained, seconds = run["explanations"], run["seconds"]
    cells = {"run": one_line(run["workdir"]), "rows": f"{run['rows']:,}"}
    cells |= {title: _figure(run[name], ".4f") for name, title in _SCORES.items() if name in run}
    for method, values in explained["methods"].items() if explained else ():
        if method != "random":
            cells |= {f"{'LIME ' * (method == 'lime')}{name}": _figure(values[name]) for name in _ERASURES}
    if explained:
        cells["words shown"] = _figure(explained["share_of_words"], ".0%")
    if "rationales" in run:
        cells["marks F1"] = _figure(run["rationales"]["f1"])
    if seconds:
        cells["minutes"] = f"{seconds['total'] / 60:.1f}" + " (resumed)" * bool(run["resumed_at_step"])
    return cells


def runs_text(runs: Sequence[Mapping[str, Any]]) -> str:
    """A row for each record of `runs.compare.comparison`. A dash is a figure that a run lacks."""
    cells = [_run_cells(run) for run in runs]
    titles = list(dict.fromkeys(title for row in cells for title in row))
    rows = [
        [*(row.get(title, "-") for title in titles), one_line(run["differences"], 1000)]
        for row, run in zip(cells, runs, strict=True)
    ]
    return "\n".join(aligned([[*titles, "differs from the first in"], *rows], left=(0, len(titles))))


# What a model records of itself, as text.

_OTHER_ROWS = {"validation": ", with {:,} more held out", "guessed": ", with guessed labels for {:,} more"}


def edit_text(edit: Mapping[str, Any]) -> str:
    """Describe one entry of `Provenance.edits`."""
    match edit["kind"]:
        case "name":
            text = f"Named prototype {edit['id']}" + (f" {one_line(edit['name'] or '')!r}" if "name" in edit else "")
        case "remove" | "prune":
            ids = [entry["id"] for entry in edit["removed"]]
            text = f"Removed {len(ids)} prototype(s): {listing(ids)}".rstrip(": ")
        case "add":
            phrase = f' "{one_line(edit["phrase"], 60)}"' if "phrase" in edit else ""
            text = f"Added prototype {edit['id']}{phrase} for {one_line(edit['label'])}"
        case "ignore":
            phrases = listing([one_line(phrase, 60) for phrase in edit["phrases"]], 5)
            text = f"From now on ignoring {phrases}, and without {edit['prototypes']} prototype(s) for that"
        case "weight":
            text = f"Set the weight of prototype {edit['id']} to {edit['weight']:g}"
        case "update":
            text = (
                f"Updated on {edit['training_rows']:,} rows, with {len(edit['new_classes'])} new class(es)"
                + f" ({listing(edit['new_classes'])})" * bool(edit["new_classes"])
                + f". All {edit['kept_prototypes']} prototypes keep their ids, phrases and names, and "
                f"{len(edit['new_prototypes'])} are new"
                + f". With no rows, {listing(edit['absent_classes'])} were kept from their phrases alone, so check them"
                * bool(edit["absent_classes"])
            )
        case "speed up":
            text = (
                f"Added a student. Of {edit['held_out_texts']:,} held-out texts it passes {edit['passed_on']:.1%} to "
                "the transformer"
                if edit["max_loss"] is not None
                else f"Replaced the transformer by a student, judged on {edit['held_out_texts']:,} held-out texts"
            ) + (
                f". {edit['agreement']:.1%} get the transformer's answer, and the expected loss of accuracy is "
                f"{edit['expected_loss']:.4f}"
            )
        case _:
            text = "Refitted the head"
    if "accuracy_after" in edit:
        before, after = edit["accuracy_before"], edit["accuracy_after"]
        text += f". Accuracy on {edit['rows']:,} held-out rows: {before:.4f} before, {after:.4f} after"
    return visible(text + ".")


def shortcut_text(shortcut: Mapping[str, Any]) -> str:
    """Describe one entry of `Provenance.shortcuts`."""
    phrase, label = one_line(shortcut["phrase"], 60), one_line(shortcut["label"])
    return f'"{phrase}" is in {shortcut["texts"]:,} texts, and {shortcut["share"]:.0%} of those are {label}'


def _reader_text(info: Mapping[str, Any]) -> str:
    if info["moods"] is None:
        return "Opinion reader: not used"
    if info["rating"]:
        return "Opinion reader: used, since its mood predicts the ratings"
    pairs = (f"{one_line(name)}: {mood}" for name, mood in zip(info["classes"], info["moods"], strict=True))
    return f"Opinion reader: used, since its mood predicts the labels ({'; '.join(pairs)})"


def info_text(info: Mapping[str, Any]) -> str:
    form = "any number of them" if info["several_labels"] else "one"
    lines = [
        f"Encoder: {one_line(info['encoder'], 200)}"
        + "".join(f", {name} {one_line(info[name])}" for name in ("revision", "dtype") if info.get(name)),
        "Rates from {:g} to {:g}".format(*info["rating"])
        if info["rating"]
        else f"Classes: {len(info['classes'])}, with {form} for each text: {visible(listing(info['classes']))}",
        _reader_text(info),
        f"Prototypes: {info['prototypes']}",
    ]
    if info["trained"] is None:
        lines.append("It was trained before models recorded their date, version and data.")
    else:
        rows = info["rows"]
        lines.append(
            f"Trained: {info['trained']}, by version {info['version']}, on {rows['training']:,} rows"
            + "".join(_OTHER_ROWS[name].format(rows[name]) for name in _OTHER_ROWS if rows.get(name))
        )
    lines += [f"Shortcut: {shortcut_text(shortcut)}" for shortcut in info["shortcuts"]]
    lines += ["Edits:" if info["edits"] else "Edits: none", *(f"  {e['date']}  {edit_text(e)}" for e in info["edits"])]
    lines += ["Its accuracy is unmeasured."] * (info["scores"] is None)
    return "\n".join(lines + ([] if info["scores"] is None else ["", metrics_text(info["scores"], "Held out")]))
