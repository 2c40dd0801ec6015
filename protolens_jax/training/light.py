"""The light encoder: a transformer's model is trained on a sample of the rows, and only its student is kept."""

import dataclasses

import numpy as np

from protolens_jax.config.config import Config
from protolens_jax.data.splits import Examples, stratified_order
from protolens_jax.inference.predictors import predictor_of
from protolens_jax.text.cutter import Cutter
from protolens_jax.training.fitted import Fitted
from protolens_jax.training.monitor import Monitor
from protolens_jax.training.sizing import windows_per_text
from protolens_jax.training.speed_up import judge_student, teach_student

_TEACHER_WINDOWS = 100_000
"""The transformer reads about this many windows, which takes a few minutes on a CPU."""
_HELD_OUT_SHARE = 0.2
"""It reads this share as many for validation."""


def _sample_for_the_teacher(rows: Examples, cutter: Cutter, n_windows: float, seed: int) -> tuple[Examples, Examples]:
    """Take rows that have about so many windows, and at least 20 for each class. Also give the rest."""
    n_rows = round(n_windows / max(windows_per_text(cutter, rows.texts), 1))
    n_rows = max(n_rows, 20 * len(rows.classes()))
    order = stratified_order(rows.labels, seed)
    return rows.take(np.sort(order[:n_rows])), rows.take(np.sort(order[n_rows:]))


def teacher_rows(
    config: Config, cutter: Cutter, train: Examples, validation: Examples
) -> tuple[Examples, Examples, Examples]:
    """Give the training and validation rows that the transformer reads, and the training rows that it does not."""
    if config.encoder.kind != "light":
        return train, validation, train.none()
    seed = config.train.seed
    train, student_only = _sample_for_the_teacher(train, cutter, _TEACHER_WINDOWS, seed)
    validation, _ = _sample_for_the_teacher(validation, cutter, _HELD_OUT_SHARE * _TEACHER_WINDOWS, seed)
    return train, validation, student_only


def keep_only_a_student(fitted: Fitted, monitor: Monitor) -> Fitted:
    """Teach a student from a model and from the rows that its transformer did not read, and drop the transformer."""
    teacher = fitted.model
    taught = fitted.task.train
    others = fitted.task.student_only
    held = fitted.task.validation
    texts = [*taught.texts, *others.texts]
    labels = np.concatenate([taught.labels, others.labels])

    student = teach_student(teacher, texts, labels, most_read=len(taught), progress=monitor.verbose)
    model = judge_student(teacher, student, held.texts, held.labels, max_loss=None)
    provenance = dataclasses.replace(
        model.provenance.having_learned(texts, held.texts),
        edits=teacher.provenance.edits,
        rows={"training": len(texts), "validation": len(held)},
    )
    model = dataclasses.replace(model, provenance=provenance)
    logits = predictor_of(model).logits(held.texts)
    monitor.stopwatch.lap("finishing")
    return fitted._replace(model=model, validation_logits=logits)
