"""Decide all that can be decided before the long work starts. The estimator and both commands prepare here."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from protolens_jax.config.config import Config
from protolens_jax.config.unused import skipped_epoch_notices
from protolens_jax.data.classes import weigh_classes
from protolens_jax.data.hints import NO_HINTS, Hints, class_name_phrases, description_phrases
from protolens_jax.data.splits import Examples, Subset
from protolens_jax.encoders.building import choose_safe_dtype
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.encoders.language import language_notices, with_chosen_encoder
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.inference.extensions import BUILT_IN, Extensions
from protolens_jax.reader.reader import WEIGHTS
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.inputs import count_quoting, quote_notices
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.targets import Rating, Targets
from protolens_jax.text.copies import text_keys
from protolens_jax.text.cutter import Cutter
from protolens_jax.training.light import teacher_rows
from protolens_jax.training.moods import inherit_reader
from protolens_jax.training.notices import data_notices, leak_notices
from protolens_jax.training.phrase_rows import add_rehearsal_rows, earlier_phrases, typed_rows
from protolens_jax.training.recipe import Recipe
from protolens_jax.training.setup import Setup
from protolens_jax.training.warm_start import WarmStart, is_banned


def open_encoder(
    config: Config, texts: Sequence[str], extensions: Extensions
) -> tuple[Config, Pretrained | None, list[str]]:
    """Choose and load the transformer. Give the config that names it, the transformer, and any notice of the choice."""
    if extensions.encoder is not None:
        return config, None, []
    config, notices = with_chosen_encoder(config, texts)
    pretrained = load_pretrained(config.encoder.name, dtype=config.encoder.dtype, prompt=config.encoder.prompt)
    return config, pretrained, notices


def _drop_labelled(texts: Sequence[str], *labelled: Examples) -> Sequence[str]:
    """Keep the different `texts` that are no copies of labelled ones, in a shuffled order."""
    if not len(texts):
        return ()
    keys, firsts = np.unique(text_keys(texts), return_index=True)
    labelled_keys = np.concatenate([text_keys(rows.texts) for rows in labelled])
    return Subset(texts, firsts[~np.isin(keys, labelled_keys)])


def fill_in_epochs(recipe: Recipe, config: Config, cutter: Cutter, train: Examples) -> Config:
    return config.updated({"train.epochs": config.train.epochs or recipe.choose_epochs(cutter, train)})


def _add_phrases(
    train: Examples,
    typed: list[tuple[str, int]],
    classes: np.ndarray,
    targets: Targets,
    earlier: Model | None,
    *,
    are_few: bool,
) -> tuple[Examples, list[tuple[str, int]]]:
    """Add phrases as rows: the `typed` ones, an earlier model's, and beside a few rows even the classes' names.

    Give the rows, and the phrases that are to become typed prototypes.
    """
    if isinstance(targets, Rating):
        return train, typed
    if earlier is not None and not are_few:
        train = add_rehearsal_rows(train, earlier, classes)
    if earlier is not None and are_few:  # Its phrases are most of the few rows that it had.
        typed = [*earlier_phrases(earlier, classes, [], typed=True), *typed]
        untyped = earlier_phrases(earlier, classes, train.texts, typed=False)
        train = train.then(typed_rows(untyped, len(classes), targets))
    if are_few:
        names = class_name_phrases(classes)
        typed = typed + [(name, label) for name, label in names if not is_banned(name, earlier)]
    typed = list(dict.fromkeys(typed))
    return train.then(typed_rows(typed, len(classes), targets)), typed


def prepare(
    recipe: Recipe,
    config: Config,
    pretrained: Pretrained | None,
    train: Examples,
    validation: Examples,
    classes: np.ndarray,
    targets: Targets,
    *,
    extensions: Extensions = BUILT_IN,
    class_weight: Any = None,
    earlier: Model | None = None,
    hints: Hints = NO_HINTS,
    reader_weights: Path | None = WEIGHTS,
) -> Setup:
    """Check the rows, add those that are typed or inherited, and choose every setting that was left to the data.

    With no `reader_weights`, the opinion reader is not considered.
    """
    # Check the rows.
    if targets.several and config.model.head == "tree":
        raise ProtoLensError("model.head=tree needs one label for each text.")
    notices = data_notices(train, validation, classes, known=earlier is not None) if len(train) else []
    typed = description_phrases(hints.descriptions, classes)
    unlabelled = _drop_labelled(hints.unlabelled, train, validation)
    texts = max(train.texts, unlabelled, key=len)

    # Choose what reads them, and how they are cut.
    reader = None
    if pretrained is not None and earlier is not None:
        reader = inherit_reader(config, pretrained, earlier, train, classes)
    elif pretrained is not None and reader_weights is not None:
        labelled = train.then(typed_rows(typed, len(classes), targets))
        pretrained, reader = recipe.choose_reader(config, pretrained, reader_weights, labelled, targets, len(classes))
    config = recipe.choose_windows(config, texts, len(classes), targets, of_moods=reader is not None)
    cutter = extensions.cutter(config)
    n_quoting = count_quoting(cutter, itertools.chain(train.texts, validation.texts, unlabelled))
    notices += quote_notices(cutter, n_quoting)

    # Choose the transformer's precision. An update keeps its model's.
    if pretrained is not None:
        notices += language_notices(config.encoder.name, pretrained, texts)
        if earlier is None:
            pretrained, dtype_notices = choose_safe_dtype(config, VectorEncoder(cutter, pretrained), texts)
            notices += dtype_notices
        config = config.updated({"encoder.dtype": pretrained.dtype})

    # Settle the rows, and how much each counts.
    train, validation, student_only = teacher_rows(config, cutter, train, validation)
    are_few = not len(validation)
    if not are_few:
        config = fill_in_epochs(recipe, config, cutter, train)
        notices += [] if earlier is None else leak_notices(earlier.provenance.split, validation)
    elif earlier is None:
        notices += skipped_epoch_notices(config)
    train, typed = _add_phrases(train, typed, classes, targets, earlier, are_few=are_few)
    if class_weight is None:
        class_weight = config.train.class_weight

    return Setup(
        config=config,
        pretrained=pretrained,
        reader=reader,
        extensions=extensions,
        train=train,
        validation=validation,
        student_only=student_only,
        classes=classes,
        class_weights=weigh_classes(class_weight, train.labels, classes),
        targets=targets,
        earlier=earlier,
        notices=notices,
        typed=typed,
        unlabelled=unlabelled,
        inherited=WarmStart() if earlier is None else WarmStart.of(earlier, classes),
    )
