"""Train a finished model further, on new rows and new classes."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from protolens_jax.config import EncoderConfig
from protolens_jax.data.hints import NO_HINTS, Hints
from protolens_jax.data.labels import LabelMatrix, Labels, check_form, distinct_labels, label_key, number_labels
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.inference.predictors import as_validated, predictor_of
from protolens_jax.legacy.records import config_for_an_update
from protolens_jax.reader.reader import WEIGHTS
from protolens_jax.reader.windows import load_window_reader
from protolens_jax.runtime.display import as_list
from protolens_jax.runtime.errors import ProtoLensError, notify
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.targets import Rating
from protolens_jax.training.calibration import validation_metrics
from protolens_jax.training.edit import without_removed_phrases
from protolens_jax.training.fit import Fitted, fit_labelled
from protolens_jax.training.step import ExtraLoss


def _with_its_transformer(model: Model, settings: EncoderConfig) -> Model:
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
    config, old = config_for_an_update(model), as_validated(before or model)
    if model.encoder is None and config.encoder.kind != "light":
        raise ProtoLensError("A student alone cannot train on. Update the model that it came from, and speed that up.")
    if model.encoder is None:
        model = _with_its_transformer(model, config.encoder)
    model = without_removed_phrases(model)
    if model.student is not None:
        notify(["Training on moves the transformer's vectors, so the new model has no student. Speed it up again."])
        model = dataclasses.replace(model, student=None)
    if isinstance(labels, LabelMatrix) and labels.names is None and model.classes.dtype.kind not in "iu":
        labels = LabelMatrix(number_labels(labels, model.classes), model.classes.tolist())
    balanced_anew = "train.class_weight" in (settings or {}) or config.train.class_weight != "none"
    if class_weight is None and not balanced_anew and np.ptp(model.class_weights):
        class_weight = dict(zip(model.classes.tolist(), model.class_weights.tolist(), strict=True))
    fitted = fit_labelled(
        config.updated({"data.max_train": 0}, settings or {}), texts, labels,
        verbose=verbose, class_weight=class_weight, weights=weights,
        extensions=dataclasses.replace(model.extensions, extra_loss=extra_loss, bases=()), earlier=model, hints=hints,
    )  # fmt: skip
    new, held, known = fitted.model, fitted.held_out, model.classes.tolist()
    logits = predictor_of(old, cached=True).logits(held.texts)
    if isinstance(model.targets, Rating):
        right, given = model.targets.correct(logits, held.labels), set(map(label_key, known))
    else:
        answers, truth = (
            model.targets.named(model.targets.decide(logits), model.classes),
            new.targets.named(held.labels, new.classes),
        )
        right = [set(as_list(a)) == set(as_list(b)) for a, b in zip(answers, truth, strict=True)]
        given = set(map(label_key, distinct_labels(labels)))
    provenance = new.provenance.with_edit(
        "update",
        training_rows=len(texts) - len(fitted.task.validation),
        new_classes=[name for name in new.classes.tolist() if name not in known],
        absent_classes=[name for name in known if label_key(name) not in given],
        kept_prototypes=len(model.prototypes),
        new_prototypes=[prototype.id for prototype in new.prototypes[len(model.prototypes) :]],
        accuracy_before=float(np.mean(right)),
        accuracy_after=validation_metrics(fitted.model)["accuracy"],
        rows=len(held),
    )
    return fitted._replace(model=dataclasses.replace(new, provenance=provenance))
