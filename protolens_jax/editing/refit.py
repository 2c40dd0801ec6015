"""Refit an edited model's head, and measure what the edit did."""

import dataclasses

import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.splits import Examples, stratified_sample, training_split
from protolens_jax.editing.effects import Edit, changed_rows
from protolens_jax.editing.typed_weight import with_typed_weight
from protolens_jax.heads.task import HeadTask, Scored
from protolens_jax.predicting import as_validated, predictor_of
from protolens_jax.runtime.errors import ProtoLensError, give, listing
from protolens_jax.runtime.heads import CompetingHead
from protolens_jax.runtime.model import Model
from protolens_jax.text.copies import text_keys
from protolens_jax.training.finish import HEAD_SAMPLE, fitted_head, with_calibrated_head
from protolens_jax.training.notices import leak_notices
from protolens_jax.training.recalibrate import readings_of, recalibrated
from protolens_jax.training.usage import with_usage


def _accuracy(model: Model, examples: Examples) -> float:
    return float(
        model.targets.correct(
            predictor_of(model, cached=True, progress=True).logits(examples.texts), examples.labels
        ).mean()
    )


def _halves(rows: Examples) -> tuple[Examples, Examples]:
    """Rows to choose a penalty on, and others to report on. Copies of a text stay together."""
    second = np.unique(text_keys(rows.texts), return_inverse=True)[1] % 2 == 1
    return rows.take(np.flatnonzero(~second)), rows.take(np.flatnonzero(second if second.any() else ~second))


def _split(model: Model, data: Examples) -> tuple[Examples, Examples]:
    """Rows to fit to, and held-out rows that the model has not trained on."""
    config, split = Config.of(model.settings), model.provenance.split
    if 0 < config.data.max_train < len(data):
        give([f"Using {config.data.max_train:,} of the {len(data):,} rows, as in training (data.max_train)."])
    if split is not None:
        train, held = training_split(data, config.data, config.train.seed, earlier=split)
        give(leak_notices(split, held))
        return train, held
    # A model with no record of its texts was split row by row, and the same table gives the same split again.
    train, held = training_split(data, config.data, config.train.seed, copies_together=False)
    uncopied = np.flatnonzero(~np.isin(text_keys(held.texts), text_keys(train.texts)))
    return train, held.take(uncopied) if len(uncopied) else held


def _refitted(old: Model, model: Model, train: Examples, tuning: Examples) -> Model:
    needed = (
        np.arange(len(model.classes))
        if old.provenance.class_rows is None
        else np.flatnonzero(old.provenance.class_rows)
    )
    if absent := model.classes[np.setdiff1d(needed, train.classes())].tolist():
        raise ProtoLensError(f"Refitting needs rows of every class, and there are none of {listing(absent)}.")
    config, predictor = (
        Config.of(model.settings),
        predictor_of(as_validated(model.without_student()), cached=True, progress=True),
    )
    sample = stratified_sample(train, HEAD_SAMPLE, config.train.seed)
    fitting, held_out = (
        Scored.of(predictor.scores(rows.texts), rows, model.class_weights) for rows in (sample, tuning)
    )
    task = HeadTask(
        fitting, held_out, len(model.classes), model.owners, config.model, model.summary, model.targets, True
    )
    model = with_calibrated_head(model, fitted_head(task, model.extensions.head), held_out)
    if model.next_id > old.next_id:
        model = with_typed_weight(model, sample.texts, fitting)
    return with_usage(model, predictor_of(model.without_student(), cached=True).each(sample.texts))


def _without_held_out_rows(old: Model, new: Model, data: Examples, refit: bool) -> tuple[Model, Edit]:
    """For a model that has learned all of a few rows. Its out-of-fold scores follow the prototypes that stay."""
    readings, places = old.provenance.readings, {prototype.id: at for at, prototype in enumerate(old.prototypes)}
    assert readings is not None
    cosines = np.where(old.owners[:, None] == new.owners, old.params["prototypes"] @ new.params["prototypes"].T, -2.0)
    cosines[:, [prototype.id not in places for prototype in new.prototypes]] = -2.0
    moves = np.eye(len(new.prototypes), dtype=np.float32)[cosines.argmax(axis=1)] * (cosines.max(axis=1) > -2)[:, None]
    readings = readings._replace(scores=readings.scores @ moves)
    if refit:
        new = new.with_head(CompetingHead(new.summary))
    if new.next_id > old.next_id:
        scored = Scored.of(predictor_of(new, cached=True).scores(data.texts), data, new.class_weights)
        new = with_typed_weight(new, data.texts, scored)
    new = recalibrated(new, readings)
    before, after = ((model.provenance.scores or {})["accuracy"] for model in (old, new))
    return new, Edit(before, after, len(readings.labels))


def refit_and_compare(
    old: Model, new: Model, data: Examples | None, test: Examples | None, *, refit: bool = True
) -> tuple[Model, Edit, Examples | None]:
    """Refit `new`'s head on `data`, and compare it with `old` on `test` or else on rows held out of `data`.

    Of those held-out rows, half choose the penalty and the other half are reported on. It returns those too.
    `test` is only ever reported on.
    """
    judged, readings, edit = test, old.provenance.readings, None
    if data is not None and readings is not None and readings.folds and old.provenance.trained_on(data.texts).all():
        new, edit = _without_held_out_rows(old, new, data, refit)
    elif data is not None:
        train, held = _split(old, data)
        tuning, judged = (held, test or held) if test or not refit else _halves(held)
        if refit:
            new = _refitted(old, new, train, tuning)
            if new.provenance.split is not None:
                new = dataclasses.replace(new, provenance=new.provenance.having_learned(train.texts, held.texts))
        if refit or (new.provenance.readings is None and new.provenance.scores is None):
            new = recalibrated(new, readings_of(new, held.texts, held.labels))
    if judged is not None:
        before, after = (_accuracy(model if test else as_validated(model), judged) for model in (old, new))
        edit = Edit(before, after, len(judged))
    if edit is None or (given := data or test) is None:
        raise TypeError("An edit is measured on data, a test table or both.")
    *earlier, last = new.provenance.edits
    provenance = dataclasses.replace(new.provenance, edits=(*earlier, last | edit._asdict()))
    edit.changed = changed_rows(old, new, given)
    return dataclasses.replace(new, provenance=provenance), edit, judged
