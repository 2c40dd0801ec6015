"""`protolens edit` and `protolens speed-up`."""

import argparse

from protolens_jax.cli.inputs import open_model, open_table, read_examples
from protolens_jax.cli.outputs import ModelTarget
from protolens_jax.cli.shell import say
from protolens_jax.data.labels import number_labels
from protolens_jax.data.splits import Examples
from protolens_jax.editing import prototypes as editing
from protolens_jax.editing.refit import refit_and_compare
from protolens_jax.editing.speed_up import speed_up as with_student
from protolens_jax.errors import ProtoLensError
from protolens_jax.evaluate.review import Review, own_page, source_of
from protolens_jax.explain.explaining import prototypes_of
from protolens_jax.render.info import edit_text
from protolens_jax.render.terminal import prototypes_text
from protolens_jax.storage import REPORT
from protolens_jax.trained import TrainedModel
from protolens_jax.training.candidates import masker_of
from protolens_jax.training.notices import give


def _changed(model: TrainedModel, arguments: argparse.Namespace) -> TrainedModel:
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


def _report(model: TrainedModel, arguments: argparse.Namespace, rows: Examples | None, known: Examples | None) -> str:
    if rows is None:
        return own_page(model, arguments.out)
    review = Review(model.cached(), rows, model.cached().logits(rows.texts))
    source = source_of(model, arguments.out, arguments.test or f"held-out rows of {arguments.data}", len(rows))
    return review.page(
        source,
        review.cases(masker_of(known or rows)),
        {"test" if arguments.test else "held out": model.measure(review.logits, rows)},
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
    print(f"Prototypes: {len(old.cards)} before, {len(new.cards)} after\n{result}")
    if arguments.edit == "add":
        print(prototypes_text(prototypes_of(new)[-1:]))
    say(f"Saved the new model in {arguments.out}. Open {arguments.out / REPORT} to see how it decides.")


def speed_up(arguments: argparse.Namespace) -> None:
    target = ModelTarget(arguments)
    old = open_model(arguments)
    table = open_table(arguments.data, arguments, old.config.data, old.classes.tolist())
    texts, labels = table.texts(), None
    if table.has_all_labels():
        try:
            labels = old.examples(*table.labelled(notices=False)).labels
        except ProtoLensError as error:
            give([f"The labels do not fit the model, so the texts are taken without them. {error}"])
    say(f"{len(texts):,} texts, {'without' if labels is None else 'with'} labels.")
    new = with_student(old, texts, labels, arguments.max_loss, progress=True)
    target.save(new, own_page(new, arguments.out))
    print(edit_text(new.provenance.edits[-1]))
    say(f"Saved the new model in {arguments.out}.")
