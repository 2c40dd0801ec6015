"""`protolens train`, and the options that other commands share with it."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from protolens_jax.cli.compiled_code import keep_compiled_code
from protolens_jax.cli.flags import (
    INPUT,
    add_columns,
    add_command,
    add_extensions,
    add_model_target,
)
from protolens_jax.cli.shell import Parser, say
from protolens_jax.config.config import Config
from protolens_jax.config.encoder_flag import encoder_choice, encoder_settings
from protolens_jax.config.unused import OUTSIDE_A_RUN
from protolens_jax.runtime.errors import ProtoLensError

if TYPE_CHECKING:
    from protolens_jax.cli import outputs
    from protolens_jax.data.tables import Labelled
    from protolens_jax.inference.extensions import Extensions
    from protolens_jax.runtime.model import Model
    from protolens_jax.training.fitted import Fitted
    from protolens_jax.training.recipe import Recipe

_SETTING_OF = {
    "prototypes": "model.n_prototypes",
    "epochs": "train.epochs",
    "class_weight": "train.class_weight",
    "seed": "train.seed",
}


def add_training_options(parser: Parser) -> None:
    add_extensions(parser)
    add_columns(parser)
    parser.add_argument(
        "--encoder",
        metavar="NAME",
        help="`light`, or a transformer's hub name or folder (default: chosen by the texts' language)",
    )
    parser.add_argument(
        "--recipe", metavar="NAME", help="`large` puts accuracy first, and `paper` is the model as the paper gives it"
    )
    parser.add_argument("--prototypes", metavar="K", help="number of prototypes (default: chosen from the data)")
    parser.add_argument("--epochs", metavar="N", help="passes over the data")
    parser.add_argument(
        "--class-weight", choices=["none", "balanced"], help="`balanced` makes rare classes count as much"
    )
    parser.add_argument("--seed", metavar="N", help="the random seed (default: 0)")
    parser.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="any setting in docs/configuration.md"
    )


def _settings_of_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {setting: getattr(arguments, flag) for flag, setting in _SETTING_OF.items()}
    return {setting: value for setting, value in given.items() if value is not None}


def configure_training(arguments: argparse.Namespace, extensions: Extensions) -> tuple[Recipe, Config]:
    from protolens_jax.recipes.choosing import configure

    if bare := [pair for pair in arguments.set if "=" not in pair]:
        raise ProtoLensError(f"--set takes NAME=VALUE, as in --set windows.length=8, not {bare[0]!r}.")
    return configure(
        arguments.recipe,
        encoder_settings(arguments.encoder),
        dict(pair.split("=", 1) for pair in arguments.set),
        _settings_of_flags(arguments),
        extensions=extensions,
        unused=[OUTSIDE_A_RUN],
    )


def open_labelled(
    arguments: argparse.Namespace, config: Config, model: Model | None = None
) -> tuple[Labelled, dict[str, str]]:
    """The table's rows, and the settings that say how it was read."""
    from protolens_jax.cli import inputs
    from protolens_jax.data.joining import join_tables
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
    return join_tables([table, *others], needed=not described), read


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
    own = encoder_choice(model.settings)
    if arguments.encoder and arguments.encoder.lower() != own.lower():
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
    add_training_options(parser)


def train(arguments: argparse.Namespace) -> None:
    from protolens_jax.cli import inputs, outputs
    from protolens_jax.editing.update import update
    from protolens_jax.report.model_text import edit_text
    from protolens_jax.training.labelled import fit_labelled

    extensions = inputs.read_extensions(arguments)
    recipe, config = configure_training(arguments, extensions)
    target = outputs.ModelTarget(arguments)
    if arguments.earlier is None:
        rows, read = open_labelled(arguments, config)
        hints = inputs.read_hints(arguments, config.data)
        fitted = fit_labelled(
            recipe,
            config.updated(read),
            *rows,
            verbose=True,
            extensions=extensions,
            hints=hints,
            rating=arguments.rating,
        )
    else:
        earlier = _earlier_model(arguments, extensions)
        rows, read = open_labelled(arguments, Config.of(earlier.settings), earlier)
        fitted = update(
            earlier,
            *rows,
            verbose=True,
            settings=_settings_of_flags(arguments) | read,
            extra_loss=extensions.extra_loss,
            hints=inputs.read_hints(arguments, inputs.data_config(earlier)),
        )
        print(f"{edit_text(fitted.model.provenance.edits[-1])}\n")

    save_and_show(fitted, target, arguments)


def save_and_show(fitted: Fitted, target: outputs.ModelTarget, arguments: argparse.Namespace) -> None:
    from protolens_jax.evaluate.reporting import ScoredExamples, own_page
    from protolens_jax.inference.predictors import as_validated, predictor_of
    from protolens_jax.report.html import source_of
    from protolens_jax.report.metrics_text import metrics_text
    from protolens_jax.report.model_text import prototypes_text
    from protolens_jax.runtime.display import leading
    from protolens_jax.storage.models import REPORT
    from protolens_jax.training.calibration import validation_metrics

    model = fitted.model
    held = fitted.held_out
    prototypes = model.public_prototypes()
    metrics = validation_metrics(model)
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
