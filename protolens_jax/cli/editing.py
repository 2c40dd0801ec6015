"""`protolens edit` and `protolens speed-up`."""

import argparse

from protolens_jax.cli.inputs import data_config, open_model, open_table, read_examples
from protolens_jax.cli.outputs import ModelTarget
from protolens_jax.cli.shell import say
from protolens_jax.data.labels import examples_for, number_labels
from protolens_jax.data.splits import Examples
from protolens_jax.editing import prototypes as editing
from protolens_jax.editing.refit import refit_and_compare
from protolens_jax.evaluate.metrics import metrics_of
from protolens_jax.evaluate.reporting import Review, own_page, source_of
from protolens_jax.predicting import as_validated, predictor_of
from protolens_jax.report.info import edit_text
from protolens_jax.report.terminal import prototypes_text
from protolens_jax.runtime.errors import ProtoLensError, give
from protolens_jax.runtime.model import Model
from protolens_jax.storage import REPORT
from protolens_jax.training.candidates import masker_of
from protolens_jax.training.speed_up import speed_up as with_student


def _changed(model: Model, arguments: argparse.Namespace) -> Model:
    match arguments.edit:
        case "name":
            return editing.renamed(model, arguments.id, arguments.name)
        case "weight":
            return editing.with_weight(model, arguments.id, arguments.weight)
        case "remove":
            return editing.without(model, arguments.ids)
        case "add":
            (owner,) = number_labels([arguments.label], model.classes).tolist()
            return editing.with_phrase(model, arguments.phrase, owner, arguments.name)
        case "prune":
            return editing.pruned(model, arguments.min_usage)
    return editing.refitted(model)


def _report(model: Model, arguments: argparse.Namespace, rows: Examples | None, known: Examples | None) -> str:
    if rows is None:
        return own_page(model, arguments.out)
    predictor = predictor_of(model if arguments.test else as_validated(model), cached=True)
    review = Review(predictor, rows, predictor.logits(rows.texts))
    source = source_of(model, arguments.out, arguments.test or f"held-out rows of {arguments.data.name}", len(rows))
    return review.page(
        source,
        review.cases(masker_of(known or rows)),
        {"test" if arguments.test else "held out": metrics_of(model, review.logits, rows)},
    )


def edit(arguments: argparse.Namespace) -> None:
    target = ModelTarget(arguments)
    old = open_model(arguments)
    new, judged = _changed(old, arguments), None
    data, test = (read_examples(path, arguments, old) if path else None for path in (arguments.data, arguments.test))
    result: object = "Pass --data or --test to measure what this does to the accuracy"
    if data or test:
        new, result, judged = refit_and_compare(old, new, data, test, refit=arguments.edit not in ("name", "weight"))
    elif arguments.edit == "name":
        result = "Accuracy is the same before and after: a name changes no prediction"
    target.save(new, _report(new, arguments, judged, data))
    print(f"Prototypes: {len(old.prototypes)} before, {len(new.prototypes)} after\n{result}")
    if arguments.edit == "add":
        print(prototypes_text(new.listed()[-1:]))
    say(f"Saved the new model in {arguments.out}. Open {arguments.out / REPORT} to see how it decides.")


def speed_up(arguments: argparse.Namespace) -> None:
    target = ModelTarget(arguments)
    old = open_model(arguments)
    table = open_table(arguments.data, arguments, data_config(old), old)
    texts, labels = table.texts(), None
    if table.has_all_labels():
        try:
            labels = examples_for(old, *table.labelled(notices=False)).labels
        except ProtoLensError as error:
            give([f"The labels do not fit the model, so the texts are taken without them. {error}"])
    say(f"{len(texts):,} texts, {'without' if labels is None else 'with'} labels.")
    new = with_student(old, texts, labels, arguments.max_loss, progress=True)
    target.save(new, own_page(new, arguments.out))
    print(edit_text(new.provenance.edits[-1]))
    say(f"Saved the new model in {arguments.out}.")
