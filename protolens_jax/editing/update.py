"""Train a finished model further, on new rows and new classes."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from protolens_jax.data.labels import LabelMatrix, Labels, distinct_labels, label_key, number_labels
from protolens_jax.editing.prototypes import erased
from protolens_jax.encoders.student import StudentEncoder
from protolens_jax.errors import ProtoLensError
from protolens_jax.render.summary import as_list
from protolens_jax.trained import TrainedModel
from protolens_jax.training.fit import Fitted, fit_labelled
from protolens_jax.training.notices import give
from protolens_jax.training.step import ExtraLoss


def update(
    model: TrainedModel,
    texts: Sequence[str],
    labels: Labels,
    *,
    verbose: bool,
    settings: Mapping[str, Any] | None = None,
    class_weight: Any = None,
    weights: np.ndarray | None = None,
    extra_loss: ExtraLoss | None = None,
) -> Fitted:
    """The new model's last edit says what changed. Both are scored on held-out rows that neither has trained on."""
    model.check_form(labels)
    model = erased(model)
    if isinstance(model.encoder, StudentEncoder):
        raise ProtoLensError("A student alone cannot train on. Update the model that it came from, and speed that up.")
    if model.student is not None:
        give(["Training on moves the transformer's vectors, so the new model has no student. Speed it up again."])
        model = dataclasses.replace(model, student=None)
    if isinstance(labels, LabelMatrix) and labels.names is None and model.classes.dtype.kind not in "iu":
        labels = LabelMatrix(number_labels(labels, model.classes), model.classes.tolist())
    balanced_anew = "train.class_weight" in (settings or {}) or model.config.train.class_weight != "none"
    if class_weight is None and not balanced_anew and np.ptp(model.class_weights):
        class_weight = dict(zip(model.classes.tolist(), model.class_weights.tolist(), strict=True))
    fitted = fit_labelled(
        model.config.updated({"data.max_train": 0}, settings or {}), texts, labels,
        verbose=verbose, class_weight=class_weight, weights=weights,
        extensions=dataclasses.replace(model.extensions, extra_loss=extra_loss), earlier=model,
    )  # fmt: skip
    new, held, known = fitted.model, fitted.task.validation, model.classes.tolist()
    before = model.targets.named(model.targets.decide(model.cached().logits(held.texts)), model.classes)
    truth, given = new.targets.named(held.labels, new.classes), set(map(label_key, distinct_labels(labels)))
    provenance = new.provenance.with_edit(
        "update",
        training_rows=len(texts) - len(held),
        new_classes=[name for name in new.classes.tolist() if name not in known],
        absent_classes=[name for name in known if label_key(name) not in given],
        kept_prototypes=len(model.cards),
        new_prototypes=[card.id for card in new.cards[len(model.cards) :]],
        accuracy_before=float(
            np.mean([set(as_list(a)) == set(as_list(b)) for a, b in zip(before, truth, strict=True)])
        ),
        accuracy_after=fitted.validation_metrics()["accuracy"],
        rows=len(held),
    )
    return fitted._replace(model=dataclasses.replace(new, provenance=provenance))
