"""From labelled texts to a finished model. The estimator, `protolens train`, updates and audits all start here."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from protolens_jax.config.config import Config
from protolens_jax.data.hints import NO_HINTS, Hints, check_described_classes
from protolens_jax.data.labels import Labels
from protolens_jax.data.splits import Examples
from protolens_jax.encoders.base import pretrained_of
from protolens_jax.inference.extensions import BUILT_IN, Extensions
from protolens_jax.runtime.errors import notify
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.targets import Rating
from protolens_jax.training.calibration import validation_metrics
from protolens_jax.training.fit import fit
from protolens_jax.training.fitted import Fitted
from protolens_jax.training.light import keep_only_a_student
from protolens_jax.training.monitor import Monitor
from protolens_jax.training.notices import result_notices, shortcut_notices
from protolens_jax.training.preparing import open_encoder, prepare
from protolens_jax.training.recipe import Recipe
from protolens_jax.training.rows import number_given_labels, split_rows
from protolens_jax.training.setup import Setup


def train_model(recipe: Recipe, setup: Setup, monitor: Monitor) -> Fitted:
    """Fit a model and, if the user asked for the light encoder, keep only a student of it."""
    fitted = fit(recipe, setup, monitor)
    return keep_only_a_student(fitted, monitor) if setup.config.encoder.kind == "light" else fitted


def fit_labelled(
    recipe: Recipe,
    config: Config,
    texts: Sequence[str],
    labels: Labels,
    *,
    verbose: bool,
    class_weight: Any = None,
    weights: np.ndarray | None = None,
    extensions: Extensions = BUILT_IN,
    earlier: Model | None = None,
    hints: Hints = NO_HINTS,
    rating: bool = False,
    show_notices: bool = True,
) -> Fitted:
    """Check and split rows as the user gave them, and then train. With an `earlier` model, this is an update."""
    targets, classes, numbers = number_given_labels(config, labels, hints, earlier, rating=rating)
    recipe.check_labels(targets, hints)
    check_described_classes(hints.descriptions, classes)
    earlier_split = None if earlier is None else earlier.provenance.split
    rows = Examples(texts, numbers, weights)
    train, validation = split_rows(recipe, config, rows, classes, extensions, earlier_split)

    if earlier is None:
        most_texts = max(train.texts, hints.unlabelled, key=len)
        config, pretrained, encoder_notices = open_encoder(config, most_texts, extensions)
    else:
        pretrained = pretrained_of(earlier)
        encoder_notices = []
    setup = prepare(
        recipe, config, pretrained, train, validation, classes, targets,
        extensions=extensions, class_weight=class_weight, earlier=earlier, hints=hints,
    )  # fmt: skip
    if show_notices:
        notify(encoder_notices + setup.notices)
    if verbose:
        kinds = "with ratings" if isinstance(targets, Rating) else f"in {len(classes)} classes"
        print(f"{len(texts):,} texts {kinds}.", file=sys.stderr)

    fitted = train_model(recipe, setup, Monitor(verbose=verbose))
    if show_notices:
        notify(shortcut_notices(fitted.model) + result_notices(validation_metrics(fitted.model)))
    return fitted
