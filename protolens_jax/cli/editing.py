"""`protolens edit`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from protolens_jax.cli.flags import add_columns, add_command, add_model, add_model_target
from protolens_jax.cli.shell import Parser, say
from protolens_jax.cli.training import open_labelled, save_and_show
from protolens_jax.config.config import Config
from protolens_jax.config.settings import MIN_USAGE

if TYPE_CHECKING:
    from protolens_jax.data.splits import Examples
    from protolens_jax.runtime.model import Model


def _apply_edit(model: Model, arguments: argparse.Namespace) -> Model:
    from protolens_jax.data.classes import number_labels
    from protolens_jax.editing import edits

    match arguments.edit:
        case "name":
            return edits.rename_prototype(model, arguments.id, arguments.name)
        case "weight":
            return edits.set_weight(model, arguments.id, arguments.weight)
        case "remove":
            return edits.remove_prototypes(model, arguments.ids)
        case "add":
            (owner,) = number_labels([arguments.label], model.classes).tolist()
            return edits.add_prototype(model, arguments.phrase, owner, arguments.name)
        case "prune":
            return edits.prune_prototypes(model, arguments.min_usage)
    return edits.note_refit(model)


def _write_report(model: Model, arguments: argparse.Namespace, rows: Examples | None) -> str:
    from protolens_jax.evaluate.metrics import metrics_of
    from protolens_jax.evaluate.reporting import ScoredExamples, own_page
    from protolens_jax.inference.predictors import as_validated, predictor_of
    from protolens_jax.report.html import source_of

    if rows is None:
        return own_page(model, arguments.out)
    predictor = predictor_of(model if arguments.test else as_validated(model), cached=True)
    review = ScoredExamples(predictor, rows, predictor.logits(rows.texts))
    source = source_of(model, arguments.out, arguments.test or f"held-out rows of {arguments.data.name}", len(rows))
    split = "test" if arguments.test else "held out"
    return review.page(source, review.cases(masked=True), {split: metrics_of(model, review.logits, rows)})


def add_edit(commands: Any) -> None:
    summary = (
        "Make a new model by naming, weighing, removing, adding or pruning prototypes, or by ignoring boilerplate."
    )
    edits = add_command(
        commands, "edit", edit, summary, ["edit remove model 3 17 --data reviews.csv --out edited", "edit add --help"]
    ).add_subparsers(dest="edit", required=True)

    def add_kind(kind: str, summary: str, *examples: str) -> Parser:
        parser = add_command(edits, kind, edit_ignore if kind == "ignore" else edit, summary, examples)
        add_model(parser)
        return parser

    name = add_kind(
        "name", "Give a prototype a name to show beside its phrase.", 'edit name model 3 "Dirty rooms" --out edited'
    )
    name.add_argument("id", type=int, help="as `protolens prototypes` lists it")
    name.add_argument("name", help="the name")
    weight = add_kind(
        "weight", "Set a prototype's weight, which later edits keep.", "edit weight model 3 2.5 --out edited"
    )
    weight.add_argument("id", type=int, help="as `protolens prototypes` lists it")
    weight.add_argument("weight", type=float, help="the new weight")
    remove = add_kind(
        "remove", "Remove prototypes and refit the head.", "edit remove model 3 17 --data reviews.csv --out edited"
    )
    remove.add_argument("ids", type=int, nargs="+", help="as `protolens prototypes` lists them")
    add = add_kind(
        "add",
        "Add a typed phrase as a prototype and refit the head.",
        'edit add model "found bed bugs" negative --data reviews.csv --out edited',
    )
    add.add_argument("phrase", help="a few words")
    add.add_argument("label", help="the class that the phrase speaks for")
    add.add_argument("--name", help="a name to show beside it")
    prune = add_kind(
        "prune",
        "Remove prototypes that are hardly used and refit the head.",
        "edit prune model --data reviews.csv --test test.csv --out edited",
    )
    prune.add_argument("--min-usage", type=float, default=MIN_USAGE, metavar="SHARE", help=f"default: {MIN_USAGE}")
    refit = add_kind(
        "refit", "Keep the prototypes and fit the head again.", "edit refit model --data corrected.csv --out edited"
    )
    ignore = add_kind(
        "ignore",
        "Skip boilerplate from now on, and train on without it.",
        "edit ignore model --data reviews.csv --out edited",
        'edit ignore model "Sent from my phone" --data reviews.csv --out edited',
    )
    ignore.add_argument("phrases", nargs="*", help="whole clauses or sentences (default: those that training found)")
    for parser in (name, weight, remove, add, prune, refit, ignore):
        parser.add_argument(
            "--data",
            type=Path,
            required=parser not in (name, weight),
            metavar="FILE",
            help="labelled rows, usually the training table",
        )
        if parser is not ignore:
            parser.add_argument(
                "--test", type=Path, metavar="FILE", help="rows to measure accuracy on (default: held out of --data)"
            )
        add_model_target(parser)
        add_columns(parser)


def edit(arguments: argparse.Namespace) -> None:
    from protolens_jax.cli import inputs, outputs
    from protolens_jax.editing.refit import refit_and_compare
    from protolens_jax.report.model_text import prototypes_text
    from protolens_jax.storage.models import REPORT

    target = outputs.ModelTarget(arguments)
    old = inputs.open_model(arguments)
    new = _apply_edit(old, arguments)
    judged = None
    data, test = (
        inputs.read_examples(path, arguments, old) if path else None for path in (arguments.data, arguments.test)
    )
    result: object = "Pass --data or --test to measure what this does to the accuracy"
    if data or test:
        new, result, judged = refit_and_compare(old, new, data, test, refit=arguments.edit not in ("name", "weight"))
    elif arguments.edit == "name":
        result = "Accuracy is the same before and after: a name changes no prediction"
    target.save(new, _write_report(new, arguments, judged))
    print(f"Prototypes: {len(old.prototypes)} before, {len(new.prototypes)} after\n{result}")
    if arguments.edit == "add":
        print(prototypes_text(new.public_prototypes()[-1:]))
    say(f"Saved the new model in {arguments.out}. Open {arguments.out / REPORT} to see how it decides.")


def edit_ignore(arguments: argparse.Namespace) -> None:
    from protolens_jax.cli import inputs, outputs
    from protolens_jax.data.classes import examples_for
    from protolens_jax.editing.changes import changed_rows, changes_text
    from protolens_jax.editing.ignoring import ignore_phrases
    from protolens_jax.editing.update import update
    from protolens_jax.report.model_text import edit_text

    target = outputs.ModelTarget(arguments)
    model = inputs.open_model(arguments)
    rows, _ = open_labelled(arguments, Config.of(model.settings), model)
    edited = ignore_phrases(model, arguments.phrases or None, rows.texts)
    fitted = update(edited, *rows, verbose=True, extra_loss=model.extensions.extra_loss, before=model)
    print("\n".join(map(edit_text, fitted.model.provenance.edits[-2:])))
    print(changes_text(changed_rows(model, fitted.model, examples_for(fitted.model, *rows))) + "\n")
    save_and_show(fitted, target, arguments)
