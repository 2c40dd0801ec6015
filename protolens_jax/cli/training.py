"""`protolens train` and `protolens edit`: the commands that write a model."""

import argparse

from protolens_jax.cli.inputs import open_model, open_table, read_examples, read_extensions
from protolens_jax.cli.shell import keep_compiled_code, say
from protolens_jax.config import Config, encoder_settings
from protolens_jax.config.idle import OUTSIDE_A_RUN
from protolens_jax.data.values import number_labels
from protolens_jax.editing import prototypes as editing
from protolens_jax.editing.refit import refit_and_compare
from protolens_jax.errors import ProtoLensError
from protolens_jax.evaluate.review import Review, source_of
from protolens_jax.explain.explaining import prototypes_of
from protolens_jax.extensions import Extensions
from protolens_jax.render.summary import leading
from protolens_jax.render.terminal import metrics_text, prototypes_text
from protolens_jax.storage import REPORT, check_target, save_model
from protolens_jax.trained import TrainedModel
from protolens_jax.training.fit import fit_labelled

_SETTING_OF = {
    "prototypes": "model.n_prototypes",
    "epochs": "train.epochs",
    "class_weight": "train.class_weight",
    "seed": "train.seed",
}


def _config(arguments: argparse.Namespace, extensions: Extensions) -> Config:
    if bare := [pair for pair in arguments.set if "=" not in pair]:
        raise ProtoLensError(f"--set takes NAME=VALUE, as in --set windows.length=8, not {bare[0]!r}.")
    flags = {setting: value for name, setting in _SETTING_OF.items() if (value := getattr(arguments, name)) is not None}
    return extensions.configure(
        encoder_settings(arguments.encoder),
        dict(pair.split("=", 1) for pair in arguments.set),
        flags,
        idle=[OUTSIDE_A_RUN],
    )


def train(arguments: argparse.Namespace) -> None:
    extensions = read_extensions(arguments)
    config = _config(arguments, extensions)
    check_target(arguments.out, overwrite=arguments.overwrite)
    table = open_table(arguments.data, arguments, config.data)
    config = config.updated({"data.text_column": table.text_name, "data.label_column": table.label_name()})
    say(f"Texts from the column {table.text_name!r}, labels from {table.label_name()!r}.")
    keep_compiled_code(config.encoder.cache_dir)
    fitted = fit_labelled(config, *table.labelled(), verbose=True, extensions=extensions)

    model, held = fitted.model, fitted.task.validation
    prototypes, metrics = prototypes_of(model), fitted.validation_metrics()
    review = Review(model.cached(), held, fitted.validation_logits)
    source = source_of(model, arguments.out, f"the validation rows of {arguments.data}", len(held))
    page = review.page(source, review.cases(), {"validation": metrics}, fitted.progress.history)
    save_model(model, arguments.out, report=page)
    print(f"The most used of {len(prototypes)} prototypes:\n{prototypes_text(leading(prototypes))}\n")
    print(metrics_text(metrics, "Validation", review.confusions()))
    say(f"\nSaved the model in {arguments.out}. Open {arguments.out / REPORT} to see how it decides.")


def _changed(model: TrainedModel, arguments: argparse.Namespace) -> TrainedModel:
    match arguments.edit:
        case "name":
            return editing.renamed(model, arguments.id, arguments.name)
        case "remove":
            return editing.without(model, arguments.ids)
        case "add":
            (owner,) = number_labels([arguments.label], model.classes, loosely=True).tolist()
            return editing.with_phrase(model, arguments.phrase, owner, arguments.name)
        case "prune":
            return editing.pruned(model, arguments.min_usage)
    return model


def edit(arguments: argparse.Namespace) -> None:
    check_target(arguments.out, overwrite=arguments.overwrite)
    old = open_model(arguments)
    new = _changed(old, arguments)
    data, test = (read_examples(path, arguments, old) if path else None for path in (arguments.data, arguments.test))
    result: object = "Accuracy is the same before and after: a name changes no prediction"
    if rows := data or test:
        new, result = refit_and_compare(old, new, rows, test, refit=arguments.edit != "name")
    save_model(new, arguments.out)
    print(f"Prototypes: {len(old.cards)} before, {len(new.cards)} after\n{result}")
    if arguments.edit == "add":
        print(prototypes_text(prototypes_of(new)[-1:]))
    say(f"Saved the new model in {arguments.out}.")
