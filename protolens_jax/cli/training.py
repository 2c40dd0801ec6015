"""`protolens train`, `protolens audit` and `protolens suggest`."""

from __future__ import annotations

import argparse
import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

from protolens_jax.cli.flags import (
    INPUT,
    add_columns,
    add_command,
    add_extensions,
    add_model,
    add_model_target,
    add_table_target,
)
from protolens_jax.cli.shell import Parser, keep_compiled_code, say
from protolens_jax.config import OUTSIDE_A_RUN, Config, encoder_choice, encoder_settings, recipe_named
from protolens_jax.runtime.errors import ProtoLensError

if TYPE_CHECKING:
    from protolens_jax.cli import outputs
    from protolens_jax.data.tables import Labelled
    from protolens_jax.inference.extensions import Extensions
    from protolens_jax.runtime.model import Model
    from protolens_jax.training.fit import Fitted

_SETTING_OF = {
    "prototypes": "model.n_prototypes",
    "epochs": "train.epochs",
    "class_weight": "train.class_weight",
    "seed": "train.seed",
}


def _add_training_options(parser: Parser) -> None:
    add_extensions(parser)
    add_columns(parser)
    parser.add_argument(
        "--encoder",
        metavar="NAME",
        help="`light`, or a transformer's hub name or folder (default: chosen by the texts' language)",
    )
    parser.add_argument("--recipe", choices=["default", "paper"], help="`paper` trains the model as the paper gives it")
    parser.add_argument("--prototypes", metavar="K", help="number of prototypes (default: chosen from the data)")
    parser.add_argument("--epochs", metavar="N", help="passes over the data")
    parser.add_argument(
        "--class-weight", choices=["none", "balanced"], help="`balanced` makes rare classes count as much"
    )
    parser.add_argument("--seed", metavar="N", help="the random seed (default: 0)")
    parser.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="any setting in docs/configuration.md"
    )


def _flags(arguments: argparse.Namespace) -> dict[str, Any]:
    return {setting: value for name, setting in _SETTING_OF.items() if (value := getattr(arguments, name)) is not None}


def _config(arguments: argparse.Namespace, extensions: Extensions) -> Config:
    if bare := [pair for pair in arguments.set if "=" not in pair]:
        raise ProtoLensError(f"--set takes NAME=VALUE, as in --set windows.length=8, not {bare[0]!r}.")
    return extensions.configure(
        recipe_named(arguments.recipe),
        encoder_settings(arguments.encoder),
        dict(pair.split("=", 1) for pair in arguments.set),
        _flags(arguments),
        unused=[OUTSIDE_A_RUN],
    )


def open_labelled(
    arguments: argparse.Namespace, config: Config, model: Model | None = None
) -> tuple[Labelled, dict[str, str]]:
    """The table's rows, and the settings that say how it was read."""
    from protolens_jax.cli import inputs
    from protolens_jax.data.joining import joined
    from protolens_jax.data.tables import Labelled

    keep_compiled_code(config.encoder.cache_dir)
    described = bool(getattr(arguments, "descriptions", None))
    paths = [arguments.data] if isinstance(arguments.data, Path) else arguments.data
    if not paths:
        if not described:
            raise ProtoLensError("Give a table with texts and labels, or --descriptions and --unlabelled.")
        return Labelled([], []), {}
    table, *others = (inputs.open_table(path, arguments, config.data, model) for path in paths)
    for one in (table, *others):
        where = f"{one.path}: texts" if others else "Texts"
        say(f"{where} from the column {one.text_name!r}, labels from {one.label_name()!r}.")
    form = inputs.read_options(arguments, config.data)
    read = {
        "data.text_column": table.text_name,
        "data.label_column": table.label_name(),
        "data.label_separator": form.label_separator,
        "data.na_labels": form.na_labels,
    }
    return joined([table, *others], needed=not described), read


def _earlier_model(arguments: argparse.Namespace, extensions: Extensions) -> Model:
    from protolens_jax.runtime.targets import Rating
    from protolens_jax.storage.models import load_model

    if arguments.set or arguments.prototypes or arguments.recipe:
        raise ProtoLensError(
            "--from keeps the model's settings and prototypes, so leave out --set, --recipe and --prototypes."
        )
    model = load_model(arguments.earlier, extensions)
    if arguments.rating and not isinstance(model.targets, Rating):
        raise ProtoLensError(f"{arguments.earlier} has classes, which --from cannot change. Leave out one of the two.")
    if (own := encoder_choice(model.settings)).lower() != (arguments.encoder or own).lower():
        raise ProtoLensError(
            f"{arguments.earlier} has another kind of encoder ({own}), which --from cannot change. "
            "Leave out --encoder, or leave out --from to train a new model."
        )
    return model


def add_train(commands: Any) -> None:
    parser = add_command(
        commands,
        "train",
        train,
        "Train a model on a labelled table.",
        [
            "train reviews.csv --out model",
            "train reviews.xlsx --out model --encoder light --text-column Comment --label-column Mood",
            "train reviews.csv --out model --set windows.length=8 --set windows.stride=4",
            "train tickets.csv --out model --label-separator ,",
            "train reviews.csv --rating --out model",
            "train few.csv --unlabelled more.csv --descriptions classes.csv --out model",
            "train all_months.csv --from model --out model-2",
        ],
    )
    parser.add_argument("data", type=Path, nargs="*", help=f"one or more tables with texts and labels: {INPUT}")
    add_model_target(parser)
    parser.add_argument(
        "--from", dest="earlier", type=Path, metavar="MODEL", help="train this model further, and keep its edits"
    )
    parser.add_argument("--unlabelled", type=Path, metavar="FILE", help="more texts, whose labels it may guess")
    parser.add_argument(
        "--descriptions", type=Path, metavar="FILE", help="a table with a label and a description in each row"
    )
    parser.add_argument("--rating", action="store_true", help="the labels are numbers on a scale, such as stars")
    _add_training_options(parser)


def train(arguments: argparse.Namespace) -> None:
    from protolens_jax.cli import inputs, outputs
    from protolens_jax.report.terminal import edit_text
    from protolens_jax.training.fit import fit_labelled
    from protolens_jax.training.update import update

    extensions = inputs.read_extensions(arguments)
    config = _config(arguments, extensions)
    target = outputs.ModelTarget(arguments)
    if arguments.earlier is None:
        rows, read = open_labelled(arguments, config)
        options: dict[str, Any] = {"hints": inputs.read_hints(arguments, config.data), "rating": arguments.rating}
        fitted = fit_labelled(config.updated(read), *rows, verbose=True, extensions=extensions, **options)
    else:
        earlier = _earlier_model(arguments, extensions)
        rows, read = open_labelled(arguments, Config.of(earlier.settings), earlier)
        fitted = update(
            earlier,
            *rows,
            verbose=True,
            settings=_flags(arguments) | read,
            extra_loss=extensions.extra_loss,
            hints=inputs.read_hints(arguments, inputs.data_config(earlier)),
        )
        print(f"{edit_text(fitted.model.provenance.edits[-1])}\n")

    save_and_show(fitted, target, arguments)


def save_and_show(fitted: Fitted, target: outputs.ModelTarget, arguments: argparse.Namespace) -> None:
    from protolens_jax.evaluate.reporting import ScoredExamples, own_page
    from protolens_jax.inference.predictors import as_validated, predictor_of
    from protolens_jax.report.html import source_of
    from protolens_jax.report.terminal import metrics_text, prototypes_text
    from protolens_jax.runtime.display import leading
    from protolens_jax.storage.models import REPORT
    from protolens_jax.training.calibration import validation_metrics

    model, held = fitted.model, fitted.held_out
    prototypes, metrics = model.public_prototypes(), validation_metrics(model)
    review = ScoredExamples(predictor_of(as_validated(model), cached=True), held, fitted.validation_logits)
    if len(fitted.task.validation):
        source = source_of(model, arguments.out, "the validation rows", len(held))
        source = source._replace(validated=model.provenance.validated is not None)
        page = review.page(source, review.cases(masked=True), {"validation": metrics}, fitted.progress.history)
    else:  # It has learned every row, so none would show how it does.
        page = own_page(model, arguments.out)
    target.save(model, page)
    print(f"The most used of {len(prototypes)} prototypes:\n{prototypes_text(leading(prototypes))}\n")
    print(metrics_text(metrics, "Validation", review.confusions()))
    say(f"\nSaved the model in {arguments.out}. Open {arguments.out / REPORT} to see how it decides.")


def add_audit(commands: Any) -> None:
    parser = add_command(
        commands,
        "audit",
        audit,
        "Rank the rows whose label is probably wrong.",
        ["audit reviews.csv --out doubtful.csv"],
    )
    parser.add_argument("data", type=Path, help=f"a table with texts and labels: {INPUT}")
    add_table_target(parser)
    _add_training_options(parser)


def audit(arguments: argparse.Namespace) -> None:
    import numpy as np
    import pyarrow

    from protolens_jax.cli import inputs, outputs
    from protolens_jax.data.splits import Examples
    from protolens_jax.data.writing import check_fits
    from protolens_jax.report.tables import label_cell
    from protolens_jax.runtime.display import as_list
    from protolens_jax.training.auditing import SuspectLabel, suspect_labels

    extensions = inputs.read_extensions(arguments)
    config, out = _config(arguments, extensions), arguments.out
    outputs.check_output(out, arguments.data)
    (texts, labels), read = open_labelled(arguments, config)
    if out is not None:
        check_fits(out, SuspectLabel._fields, ((number, [text]) for number, text in enumerate(texts, 2)))
    config, numbers = config.updated(read), Examples(texts, np.zeros(len(texts))).rows().tolist()
    doubts = suspect_labels(config, texts, labels, verbose=True, extensions=extensions)
    cell = functools.partial(label_cell, model_data=config.data, out=out)
    rows = [[numbers[d.row], cell(d.label), cell(d.suggested), round(d.score, 8), d.text, d.reasons] for d in doubts]
    types = [*(pyarrow.array([row[at] for row in rows]).type for at in range(4)), None, None]
    outputs.write_rows(out, SuspectLabel._fields, [rows], types=types)
    disputed = sum(set(as_list(doubt.label)) != set(as_list(doubt.suggested)) for doubt in doubts)
    say(f"The models disagree with {disputed:,} of the {len(doubts):,} labels. The most doubtful rows come first.")


def add_suggest(commands: Any) -> None:
    parser = add_command(
        commands,
        "suggest",
        suggest,
        "Pick the rows that are most worth labelling next.",
        ["suggest model more.csv -n 20 --out next.xlsx"],
    )
    add_model(parser)
    parser.add_argument("data", type=Path, help=f"a table with texts: {INPUT}")
    parser.add_argument("-n", type=int, default=20, help="how many (default: 20)")
    add_table_target(parser)
    add_columns(parser)


def suggest(arguments: argparse.Namespace) -> None:
    """Write the rows to label next, with their other columns and an empty `label` column for the user to fill."""
    import numpy as np
    import pyarrow

    from protolens_jax.cli import inputs, outputs
    from protolens_jax.data.splits import Examples
    from protolens_jax.data.writing import check_fits, column_types
    from protolens_jax.inference.predictors import predictor_of
    from protolens_jax.report.tables import label_cell
    from protolens_jax.training.suggesting import suggestions

    out, ours = arguments.out, ["row", "text", "label", "suggested", "why"]
    outputs.check_output(out, arguments.data)
    model = inputs.open_model(arguments)
    table = inputs.open_table(arguments.data, arguments, inputs.data_config(model))
    texts, others = table.texts(), [at for at in range(len(table.names)) if at not in table.text_columns]
    names = [*ours, *outputs.distinct_names([table.names[at] or f"column_{at + 1}" for at in others], ours)]
    if out is not None:
        check_fits(out, names, ((record.number, record.cells) for record in table.records(notices=False)))
    numbers = Examples(texts, np.zeros(len(texts))).rows().tolist()
    found = suggestions(predictor_of(model, cached=True), texts, arguments.n, progress=True)
    chosen = {numbers[one.row]: one for one in found}
    cells = {record.number: record.cells for record in table.records(notices=False) if record.number in chosen}
    rows = [
        [number, one.text, None, label_cell(one.suggested, inputs.data_config(model), out), one.why]
        + [cells[number][at] for at in others]
        for number, one in chosen.items()
    ]
    kept_types = column_types((row[len(ours) :] for row in rows), len(others))
    outputs.write_rows(out, names, [rows], types=[pyarrow.int64(), None, None, None, None, *kept_types])
    say(f"Fill in the column `label`. Then train on {out or 'this table'} together with all that you labelled before.")
