"""Refit an edited model's head, and measure what the edit did."""

import dataclasses

import numpy as np

from protolens_jax.config.config import Config
from protolens_jax.data.splits import Examples, stratified_sample, training_split
from protolens_jax.editing.changes import Edit, changed_rows
from protolens_jax.editing.typed_weight import with_typed_weight
from protolens_jax.inference.predictors import as_validated, predictor_of
from protolens_jax.recipes.choosing import recipe_of
from protolens_jax.runtime.errors import ProtoLensError, listing, notify
from protolens_jax.runtime.heads import CompetingHead
from protolens_jax.runtime.model import Model
from protolens_jax.text.copies import text_keys
from protolens_jax.training.calibration import (
    recalibrate,
    validation_outputs_of,
    with_calibrated_head,
)
from protolens_jax.training.finish import fit_head
from protolens_jax.training.head_task import HeadTask, Scored
from protolens_jax.training.notices import leak_notices
from protolens_jax.training.task import HEAD_SAMPLE
from protolens_jax.training.usage import count_usage


def _measure_accuracy(model: Model, examples: Examples) -> float:
    logits = predictor_of(model, cached=True, progress=True).logits(examples.texts)
    return float(model.targets.correct(logits, examples.labels).mean())


def _halve(rows: Examples) -> tuple[Examples, Examples]:
    """Rows to choose a penalty on, and others to report on. Copies of a text stay together."""
    _, text_numbers = np.unique(text_keys(rows.texts), return_inverse=True)
    first = np.flatnonzero(text_numbers % 2 == 0)
    second = np.flatnonzero(text_numbers % 2 == 1)
    return rows.take(first), rows.take(second if len(second) else first)


def _split_for_an_edit(model: Model, data: Examples) -> tuple[Examples, Examples]:
    """Rows to fit to, and held-out rows that the model has not trained on."""
    config = Config.of(model.settings)
    split = model.provenance.split
    if 0 < config.data.max_train < len(data):
        notify([f"Using {config.data.max_train:,} of the {len(data):,} rows, as in training (data.max_train)."])
    if split is not None:
        train, held = training_split(data, config.data, config.train.seed, earlier=split)
        notify(leak_notices(split, held))
        return train, held
    # A model with no record of its texts was split row by row, and the same table gives the same split again.
    train, held = training_split(data, config.data, config.train.seed, copies_together=False)
    uncopied = np.flatnonzero(~np.isin(text_keys(held.texts), text_keys(train.texts)))
    return train, held.take(uncopied) if len(uncopied) else held


def _refit_head(old: Model, model: Model, train: Examples, tuning: Examples) -> Model:
    class_rows = old.provenance.class_rows
    needed = np.arange(len(model.classes)) if class_rows is None else np.flatnonzero(class_rows)
    if absent := model.classes[np.setdiff1d(needed, train.classes())].tolist():
        raise ProtoLensError(f"Refitting needs rows of every class, and there are none of {listing(absent)}.")
    config = Config.of(model.settings)
    predictor = predictor_of(as_validated(model.without_student()), cached=True, progress=True)
    sample = stratified_sample(train, HEAD_SAMPLE, config.train.seed)
    fitting = Scored.of(predictor.scores(sample.texts), sample, model.class_weights)
    held_out = Scored.of(predictor.scores(tuning.texts), tuning, model.class_weights)
    task = HeadTask(
        train=fitting,
        validation=held_out,
        n_classes=len(model.classes),
        owners=model.owners,
        config=config.model,
        previous=model.linear_layer,
        targets=model.targets,
        progress=True,
    )
    model = with_calibrated_head(model, fit_head(recipe_of(model), task, model.extensions.head), held_out)
    if model.next_id > old.next_id:
        model = with_typed_weight(model, sample.texts, fitting)
    return count_usage(model, predictor_of(model.without_student(), cached=True).each(sample.texts))


def _move_scores(old: Model, new: Model) -> np.ndarray:
    """Give a matrix, [old K, new K], that passes each prototype's score to the nearest of its class that stays."""
    old_ids = {prototype.id for prototype in old.prototypes}
    stays = np.array([prototype.id in old_ids for prototype in new.prototypes])
    may_take = (old.owners[:, None] == new.owners) & stays
    cosines = np.where(may_take, old.params["prototypes"] @ new.params["prototypes"].T, -np.inf)
    return np.eye(len(new.prototypes), dtype=np.float32)[cosines.argmax(axis=1)] * may_take.any(axis=1)[:, None]


def _edit_a_model_of_few_rows(old: Model, new: Model, data: Examples, refit: bool) -> tuple[Model, Edit]:
    """Edit a model that has learned all of a few rows. Its out-of-fold scores follow the prototypes that stay."""
    outputs = old.provenance.validation_outputs
    assert outputs is not None
    outputs = outputs._replace(scores=outputs.scores @ _move_scores(old, new))
    if refit:
        new = new.with_head(CompetingHead(new.linear_layer))
    if new.next_id > old.next_id:
        scored = Scored.of(predictor_of(new, cached=True).scores(data.texts), data, new.class_weights)
        new = with_typed_weight(new, data.texts, scored)
    new = recalibrate(new, outputs)
    before, after = ((model.provenance.scores or {})["accuracy"] for model in (old, new))
    return new, Edit(before, after, len(outputs.labels))


def _edit_with_held_out_rows(
    old: Model, new: Model, data: Examples, test: Examples | None, refit: bool
) -> tuple[Model, Examples]:
    """Refit and calibrate `new` on a split of `data`. Also give the rows to judge the edit on."""
    train, held = _split_for_an_edit(old, data)
    tuning = held
    judged = test or held
    if refit and not test:
        tuning, judged = _halve(held)
    if refit:
        new = _refit_head(old, new, train, tuning)
        if new.provenance.split is not None:
            new = dataclasses.replace(new, provenance=new.provenance.having_learned(train.texts, held.texts))
    is_unscored = new.provenance.validation_outputs is None and new.provenance.scores is None
    if refit or is_unscored:
        new = recalibrate(new, validation_outputs_of(new, held.texts, held.labels))
    return new, judged


def refit_and_compare(
    old: Model, new: Model, data: Examples | None, test: Examples | None, *, refit: bool = True
) -> tuple[Model, Edit, Examples | None]:
    """Refit `new`'s head on `data`, and compare it with `old` on `test` or else on rows held out of `data`.

    Of those held-out rows, half choose the penalty and the other half are reported on. It returns those too.
    `test` is only ever reported on.
    """
    outputs = old.provenance.validation_outputs
    had_folds = outputs is not None and outputs.folds
    judged = test
    edit = None
    if data is not None and had_folds and old.provenance.trained_on(data.texts).all():
        new, edit = _edit_a_model_of_few_rows(old, new, data, refit)
    elif data is not None:
        new, judged = _edit_with_held_out_rows(old, new, data, test, refit)
    if judged is not None:
        before, after = (_measure_accuracy(model if test else as_validated(model), judged) for model in (old, new))
        edit = Edit(before, after, len(judged))

    given = data or test
    if edit is None or given is None:
        raise TypeError("An edit is measured on data, a test table or both.")
    *earlier, last = new.provenance.edits
    provenance = dataclasses.replace(new.provenance, edits=(*earlier, last | edit._asdict()))
    edit.changed = changed_rows(old, new, given)
    return dataclasses.replace(new, provenance=provenance), edit, judged
