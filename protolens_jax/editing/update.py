"""Train a finished model further, on new rows and new classes."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from protolens_jax.config.config import Config
from protolens_jax.config.settings import EncoderConfig
from protolens_jax.data.classes import number_labels
from protolens_jax.data.hints import NO_HINTS, Hints
from protolens_jax.data.labels import LabelMatrix, Labels, check_form, distinct_labels, label_key
from protolens_jax.editing.edits import erase_removed_phrases
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.inference.predictors import as_validated, predictor_of
from protolens_jax.reader.reader import WEIGHTS
from protolens_jax.reader.windows import load_window_reader
from protolens_jax.recipes.choosing import recipe_of
from protolens_jax.runtime.display import are_the_same_labels
from protolens_jax.runtime.errors import ProtoLensError, notify
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.targets import Rating
from protolens_jax.text.cutter import Cutter
from protolens_jax.training.calibration import validation_metrics
from protolens_jax.training.fitted import Fitted
from protolens_jax.training.labelled import fit_labelled
from protolens_jax.training.step import ExtraLoss


def _restore_transformer(model: Model, settings: EncoderConfig) -> Model:
    """Put back the transformer that the light recipe dropped, in place of its student."""
    revision = model.provenance.revision
    name = f"{settings.name.partition('@')[0]}@{revision}" if revision else settings.name
    encoder = load_pretrained(name, dtype=settings.dtype, prompt=settings.prompt)
    if "reader" not in model.params:
        return dataclasses.replace(model, encoder=encoder, student=None)

    # Today's reader may be a later one than the model's, so its head comes with it.
    reader = load_window_reader(encoder, WEIGHTS)
    params = model.params | {"reader": model.params["reader"] | reader.head}
    return dataclasses.replace(model, encoder=reader.encoder, params=params, student=None)


def _make_trainable(model: Model) -> Model:
    """Give the model as training goes on from it: with its transformer, no student, and no removed phrases."""
    if model.retraining.refusal:
        raise ProtoLensError(model.retraining.refusal)
    if model.encoder is None:
        encoder_config = Config.of(model.settings).encoder
        if encoder_config.kind != "light":
            raise ProtoLensError(
                "A student alone cannot train on. Update the model that it came from, and speed that up."
            )
        model = _restore_transformer(model, encoder_config)
    if model.student is not None:
        notify(["Training on moves the transformer's vectors, so the new model has no student. Speed it up again."])
    return dataclasses.replace(erase_removed_phrases(model), student=None)


def _accuracy_before(old: Model, fitted: Fitted) -> float:
    """Score the earlier model on the new one's held-out rows, whose classes it may not all have."""
    held = fitted.held_out
    logits = predictor_of(as_validated(old), cached=True).logits(held.texts)
    if isinstance(old.targets, Rating):
        return float(old.targets.correct(logits, held.labels).mean())
    answers = old.targets.named(old.targets.decide(logits), old.classes)
    truths = fitted.model.targets.named(held.labels, fitted.model.classes)
    return float(np.mean(list(map(are_the_same_labels, answers, truths))))


def update(
    model: Model,
    texts: Sequence[str],
    labels: Labels,
    *,
    verbose: bool,
    settings: Mapping[str, Any] | None = None,
    class_weight: Any = None,
    weights: np.ndarray | None = None,
    extra_loss: ExtraLoss | None = None,
    before: Model | None = None,
    hints: Hints = NO_HINTS,
) -> Fitted:
    """Train a model further. Its last edit then says what changed, on held-out rows that neither model has learned.

    `before` is the model to compare with, if `model` has just been edited.
    """
    check_form(model.targets, labels)
    if not len(texts):
        raise ProtoLensError("An update needs some labelled rows.")
    old = before or model
    model = _make_trainable(model)
    config = Config.of({**model.settings, **model.retraining.settings})
    known = model.classes.tolist()
    if isinstance(labels, LabelMatrix) and labels.names is None and model.classes.dtype.kind not in "iu":
        labels = LabelMatrix(number_labels(labels, model.classes), known)
    is_balanced_anew = "train.class_weight" in (settings or {}) or config.train.class_weight != "none"
    if class_weight is None and not is_balanced_anew and np.ptp(model.class_weights):
        class_weight = dict(zip(known, model.class_weights.tolist(), strict=True))

    # The new model has today's network, and any version of the cutting rules that its settings still name.
    cutter_type = type(model.cutter) if config.windows.rules == model.cutter.rules else Cutter
    extensions = dataclasses.replace(model.extensions, extra_loss=extra_loss, bases=(), cutter_type=cutter_type)
    fitted = fit_labelled(
        recipe_of(model), config.updated({"data.max_train": 0}, settings or {}), texts, labels,
        verbose=verbose, class_weight=class_weight, weights=weights, extensions=extensions, earlier=model, hints=hints,
    )  # fmt: skip

    new = fitted.model
    given = known if isinstance(model.targets, Rating) else distinct_labels(labels)
    given_keys = set(map(label_key, given))
    provenance = new.provenance.with_edit(
        "update",
        training_rows=len(texts) - len(fitted.task.validation),
        new_classes=[name for name in new.classes.tolist() if name not in known],
        absent_classes=[name for name in known if label_key(name) not in given_keys],
        kept_prototypes=len(model.prototypes),
        new_prototypes=[prototype.id for prototype in new.prototypes[len(model.prototypes) :]],
        accuracy_before=_accuracy_before(old, fitted),
        accuracy_after=validation_metrics(new)["accuracy"],
        rows=len(fitted.held_out),
    )
    return fitted._replace(model=dataclasses.replace(new, provenance=provenance))
