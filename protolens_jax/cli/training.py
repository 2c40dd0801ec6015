"""`protolens train` and `protolens audit`: the commands that train."""

import argparse
import functools
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow

from protolens_jax.cli.inputs import data_config, form_of, open_model, open_table, read_extensions, read_hints
from protolens_jax.cli.outputs import ModelTarget, check_output, distinct_names, label_cell, write_rows
from protolens_jax.cli.shell import keep_compiled_code, say
from protolens_jax.config import Config, encoder_settings
from protolens_jax.config.idle import OUTSIDE_A_RUN
from protolens_jax.config.recipes import encoder_choice, recipe_named
from protolens_jax.data.labels import examples_for
from protolens_jax.data.splits import Examples
from protolens_jax.data.tables import Labelled, joined
from protolens_jax.data.writing import check_fits, column_types
from protolens_jax.editing import audit as auditing
from protolens_jax.editing import suggest as suggesting
from protolens_jax.editing.audit import Doubt
from protolens_jax.editing.effects import changed_rows, changes_text
from protolens_jax.editing.ignore import ignoring
from protolens_jax.editing.update import update
from protolens_jax.evaluate.reporting import Review, own_page, source_of
from protolens_jax.extensions import Extensions
from protolens_jax.predicting import as_validated, predictor_of
from protolens_jax.report.info import edit_text
from protolens_jax.report.terminal import metrics_text, prototypes_text
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.explain.summary import as_list, leading
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.targets import Rating
from protolens_jax.storage import REPORT, load_model
from protolens_jax.training.fit import Fitted, fit_labelled

_SETTING_OF = {
    "prototypes": "model.n_prototypes",
    "epochs": "train.epochs",
    "class_weight": "train.class_weight",
    "seed": "train.seed",
}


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
        idle=[OUTSIDE_A_RUN],
    )


def _open_labelled(
    arguments: argparse.Namespace, config: Config, model: Model | None = None
) -> tuple[Labelled, dict[str, str]]:
    """The table's rows, and the settings that say how it was read."""
    keep_compiled_code(config.encoder.cache_dir)
    described = bool(getattr(arguments, "descriptions", None))
    paths = [arguments.data] if isinstance(arguments.data, Path) else arguments.data
    if not paths:
        if not described:
            raise ProtoLensError("Give a table with texts and labels, or --descriptions and --unlabelled.")
        return Labelled([], []), {}
    table, *others = (open_table(path, arguments, config.data, model) for path in paths)
    say(f"Texts from the column {table.text_name!r}, labels from {table.label_name()!r}.")
    form = form_of(arguments, config.data)
    read = {
        "data.text_column": table.text_name,
        "data.label_column": table.label_name(),
        "data.label_separator": form.label_separator,
        "data.na_labels": form.na_labels,
    }
    return joined([one.labelled(needed=not described) for one in (table, *others)]), read


def _earlier_model(arguments: argparse.Namespace, extensions: Extensions) -> Model:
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


def train(arguments: argparse.Namespace) -> None:
    extensions = read_extensions(arguments)
    config = _config(arguments, extensions)
    target = ModelTarget(arguments)
    if arguments.earlier is None:
        rows, read = _open_labelled(arguments, config)
        options: dict[str, Any] = {"hints": read_hints(arguments, config.data), "rating": arguments.rating}
        fitted = fit_labelled(config.updated(read), *rows, verbose=True, extensions=extensions, **options)
    else:
        earlier = _earlier_model(arguments, extensions)
        rows, read = _open_labelled(arguments, Config.of(earlier.settings), earlier)
        fitted = update(
            earlier,
            *rows,
            verbose=True,
            settings=_flags(arguments) | read,
            extra_loss=extensions.extra_loss,
            hints=read_hints(arguments, data_config(earlier)),
        )
        print(f"{edit_text(fitted.model.provenance.edits[-1])}\n")

    _save_and_show(fitted, target, arguments)


def ignore(arguments: argparse.Namespace) -> None:
    target, model = ModelTarget(arguments), open_model(arguments)
    rows, _ = _open_labelled(arguments, Config.of(model.settings), model)
    edited = ignoring(model, arguments.phrases or None, rows.texts)
    fitted = update(edited, *rows, verbose=True, extra_loss=model.extensions.extra_loss, before=model)
    print("\n".join(map(edit_text, fitted.model.provenance.edits[-2:])))
    print(changes_text(changed_rows(model, fitted.model, examples_for(fitted.model, *rows))) + "\n")
    _save_and_show(fitted, target, arguments)


def _save_and_show(fitted: Fitted, target: ModelTarget, arguments: argparse.Namespace) -> None:
    model, held = fitted.model, fitted.held_out
    prototypes, metrics = model.listed(), fitted.validation_metrics()
    review = Review(predictor_of(as_validated(model), cached=True), held, fitted.validation_logits)
    if len(fitted.task.validation):
        source = source_of(model, arguments.out, "the validation rows", len(held))
        source = source._replace(validated=model.provenance.validated is not None)
        page = review.page(source, review.cases(fitted.masker), {"validation": metrics}, fitted.progress.history)
    else:  # It has learned every row, so none would show how it does.
        page = own_page(model, arguments.out)
    target.save(model, page)
    print(f"The most used of {len(prototypes)} prototypes:\n{prototypes_text(leading(prototypes))}\n")
    print(metrics_text(metrics, "Validation", review.confusions()))
    say(f"\nSaved the model in {arguments.out}. Open {arguments.out / REPORT} to see how it decides.")


def audit(arguments: argparse.Namespace) -> None:
    extensions = read_extensions(arguments)
    config, out = _config(arguments, extensions), arguments.out
    check_output(out, arguments.data)
    (texts, labels), read = _open_labelled(arguments, config)
    if out is not None:
        check_fits(out, Doubt._fields, ((number, [text]) for number, text in enumerate(texts, 2)))
    config, numbers = config.updated(read), Examples(texts, np.zeros(len(texts))).rows().tolist()
    doubts = auditing.audit(config, texts, labels, verbose=True, extensions=extensions)
    cell = functools.partial(label_cell, model_data=config.data, out=out)
    rows = [[numbers[d.row], cell(d.label), cell(d.suggested), round(d.score, 8), d.text, d.reasons] for d in doubts]
    types = [*(pyarrow.array([row[at] for row in rows]).type for at in range(4)), None, None]
    write_rows(out, Doubt._fields, [rows], types=types)
    disputed = sum(set(as_list(doubt.label)) != set(as_list(doubt.suggested)) for doubt in doubts)
    say(f"The models disagree with {disputed:,} of the {len(doubts):,} labels. The most doubtful rows come first.")


def suggest(arguments: argparse.Namespace) -> None:
    """The empty `label` column is for the user, and makes the table one to train on. Other columns are kept."""
    out, ours = arguments.out, ["row", "text", "label", "suggested", "why"]
    check_output(out, arguments.data)
    model = open_model(arguments)
    table = open_table(arguments.data, arguments, data_config(model))
    texts, others = table.texts(), [at for at in range(len(table.names)) if at not in table.text_columns]
    names = [*ours, *distinct_names([table.names[at] or f"column_{at + 1}" for at in others], ours)]
    if out is not None:
        check_fits(out, names, ((record.number, record.cells) for record in table.records(notices=False)))
    numbers = Examples(texts, np.zeros(len(texts))).rows().tolist()
    found = suggesting.suggest(predictor_of(model, cached=True), texts, arguments.n, progress=True)
    chosen = {numbers[one.row]: one for one in found}
    cells = {record.number: record.cells for record in table.records(notices=False) if record.number in chosen}
    rows = [
        [number, one.text, None, label_cell(one.suggested, data_config(model), out), one.why]
        + [cells[number][at] for at in others]
        for number, one in chosen.items()
    ]
    kept_types = column_types((row[len(ours) :] for row in rows), len(others))
    write_rows(out, names, [rows], types=[pyarrow.int64(), None, None, None, None, *kept_types])
    say(f"Fill in the column `label`. Then train on {out or 'this table'} together with all that you labelled before.")
