"""Refit an edited model's head, and measure what the edit did."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.splits import Examples, stratified_sample, training_split
from protolens_jax.inference.predictors import as_validated, predictor_of
from protolens_jax.runtime.display import as_list, label_text
from protolens_jax.runtime.errors import ProtoLensError, listing, notify, one_line
from protolens_jax.runtime.heads import CompetingHead, LinearHead
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.targets import Rating
from protolens_jax.text.words import text_keys
from protolens_jax.training.calibration import recalibrated, validation_outputs_of
from protolens_jax.training.checks import leak_notices
from protolens_jax.training.finish import HEAD_SAMPLE, fitted_head, with_calibrated_head, with_fixed_weights, with_usage
from protolens_jax.training.heads import HeadTask, Scored

# What an edit did: the accuracy before and after, and the given rows whose label it changed.

_SHOWN = 15
"""This many rows are shown in full, of those that became right and of those that became wrong."""


class ChangedRow(NamedTuple):
    """A row that gets another answer. `row` is its number in a table, or its place from 1 among the texts given."""

    row: int
    text: str
    label: Any
    before: Any
    after: Any
    right: bool
    """Whether the new answer is right."""


class Accuracies(NamedTuple):
    """The accuracy of a model and of its edited copy, on the same `rows`, which had no part in the edit."""

    accuracy_before: float
    accuracy_after: float
    rows: int


class Edit(Accuracies):
    """What an edit did: its accuracies, and the given rows whose answer `changed`. The model does not store those."""

    changed: Sequence[ChangedRow] = ()

    def __str__(self) -> str:
        change = f"{self.accuracy_before:.4f} before, {self.accuracy_after:.4f} after"
        return f"Accuracy on {self.rows:,} held-out rows: {change}\n{changes_text(self.changed)}"


def changes_text(changed: Sequence[ChangedRow]) -> str:
    lines = [f"{len(changed):,} of the given rows get another answer."]
    for right, title in ((False, "Now wrong"), (True, "Now right")):
        rows = [row for row in changed if row.right == right]
        lines += [f"{title}: {len(rows):,}"] * bool(rows)
        for row, text, _, before, after, _ in rows[:_SHOWN]:
            lines.append(f'  row {row}: {label_text(before)} -> {label_text(after)}: "{one_line(text, 70)}"')
        if rest := rows[_SHOWN:]:
            lines.append(f"  and rows {', '.join(str(row.row) for row in rest)}")
    return "\n".join(lines)


def changed_rows(old: Model, new: Model, given: Examples) -> list[ChangedRow]:
    """List the `given` rows that get another answer. A rating counts as changed if it came to be right, or wrong."""
    logits = [predictor_of(model, cached=True).logits(given.texts) for model in (old, new)]
    before, after = (m.targets.named(m.targets.decide(x), m.classes) for m, x in zip((old, new), logits, strict=True))
    right = new.targets.correct(logits[1], given.labels)
    if isinstance(new.targets, Rating):
        differs = old.targets.correct(logits[0], given.labels) != right
    else:
        differs = np.array([set(as_list(a)) != set(as_list(b)) for a, b in zip(before, after, strict=True)], bool)
    labels, numbers = new.targets.named(given.labels, new.classes), given.rows().tolist()
    return [
        ChangedRow(numbers[at], given.texts[at], labels[at], before[at], after[at], bool(right[at]))
        for at in np.flatnonzero(differs).tolist()
    ]


# The weight of a typed phrase. A regression would give it little, since the rows that need it are few or none.

_MULTIPLES = (1.0, 1.25, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0, 12.0)
"""The multiples of the usual weight to try. A phrase that the model misreads needs one of the larger."""
_SURE = 0.8
"""A typed phrase on its own must get this probability, at which a prediction needs no review."""


def with_typed_weight(model: Model, texts: Sequence[str], train: Scored) -> Model:
    """Fix the last prototype's weight at the least that lets it decide what is like it.

    That is the phrase on its own, and those of the training `texts` that hold it and have its class. A regression would
    give it little weight, since the rows that need it are few or none.
    """
    if not isinstance(model.head, LinearHead):
        return model
    multiples = _MULTIPLES[:3] if isinstance(model.targets, Rating) else _MULTIPLES  # No phrase decides a rating.
    (*others, prototype), targets = model.prototypes, model.targets
    phrase, weights = prototype.phrase, np.ptp(model.linear_layer.kernel[:-1], axis=1)
    usual, alone = float(np.quantile(weights, 0.75)) or 1.0, predictor_of(model).scores([phrase])
    own = targets.indicators(train.labels, len(model.classes))[:, prototype.owner]
    holding = own & [phrase.casefold() in text.casefold() for text in texts]
    for multiple in multiples:
        prototypes = (*others, dataclasses.replace(prototype, fixed_weight=round(multiple * usual, 3)))
        head = with_fixed_weights(model.head, prototypes)
        predicted = targets.indicators(targets.decide(head.logits(train.scores[holding])), len(model.classes))
        sure = targets.probabilities(head.logits(alone))[0, prototype.owner] >= _SURE
        if sure and predicted[:, prototype.owner].all():
            break
    return dataclasses.replace(model, prototypes=prototypes).with_head(head)


# The refit.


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


def _split_for_an_edit(model: Model, data: Examples) -> tuple[Examples, Examples]:
    """Rows to fit to, and held-out rows that the model has not trained on."""
    config, split = Config.of(model.settings), model.provenance.split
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
        fitting, held_out, len(model.classes), model.owners, config.model, model.linear_layer, model.targets, True
    )
    model = with_calibrated_head(model, fitted_head(task, model.extensions.head), held_out)
    if model.next_id > old.next_id:
        model = with_typed_weight(model, sample.texts, fitting)
    return with_usage(model, predictor_of(model.without_student(), cached=True).each(sample.texts))


def _without_held_out_rows(old: Model, new: Model, data: Examples, refit: bool) -> tuple[Model, Edit]:
    """Edit a model that has learned all of a few rows. Its out-of-fold scores follow the prototypes that stay."""
    outputs, places = (
        old.provenance.validation_outputs,
        {prototype.id: at for at, prototype in enumerate(old.prototypes)},
    )
    assert outputs is not None
    cosines = np.where(old.owners[:, None] == new.owners, old.params["prototypes"] @ new.params["prototypes"].T, -2.0)
    cosines[:, [prototype.id not in places for prototype in new.prototypes]] = -2.0
    moves = np.eye(len(new.prototypes), dtype=np.float32)[cosines.argmax(axis=1)] * (cosines.max(axis=1) > -2)[:, None]
    outputs = outputs._replace(scores=outputs.scores @ moves)
    if refit:
        new = new.with_head(CompetingHead(new.linear_layer))
    if new.next_id > old.next_id:
        scored = Scored.of(predictor_of(new, cached=True).scores(data.texts), data, new.class_weights)
        new = with_typed_weight(new, data.texts, scored)
    new = recalibrated(new, outputs)
    before, after = ((model.provenance.scores or {})["accuracy"] for model in (old, new))
    return new, Edit(before, after, len(outputs.labels))


def refit_and_compare(
    old: Model, new: Model, data: Examples | None, test: Examples | None, *, refit: bool = True
) -> tuple[Model, Edit, Examples | None]:
    """Refit `new`'s head on `data`, and compare it with `old` on `test` or else on rows held out of `data`.

    Of those held-out rows, half choose the penalty and the other half are reported on. It returns those too.
    `test` is only ever reported on.
    """
    judged, outputs, edit = test, old.provenance.validation_outputs, None
    if data is not None and outputs is not None and outputs.folds and old.provenance.trained_on(data.texts).all():
        new, edit = _without_held_out_rows(old, new, data, refit)
    elif data is not None:
        train, held = _split_for_an_edit(old, data)
        tuning, judged = (held, test or held) if test or not refit else _halves(held)
        if refit:
            new = _refitted(old, new, train, tuning)
            if new.provenance.split is not None:
                new = dataclasses.replace(new, provenance=new.provenance.having_learned(train.texts, held.texts))
        if refit or (new.provenance.validation_outputs is None and new.provenance.scores is None):
            new = recalibrated(new, validation_outputs_of(new, held.texts, held.labels))
    if judged is not None:
        before, after = (_accuracy(model if test else as_validated(model), judged) for model in (old, new))
        edit = Edit(before, after, len(judged))
    if edit is None or (given := data or test) is None:
        raise TypeError("An edit is measured on data, a test table or both.")
    *earlier, last = new.provenance.edits
    provenance = dataclasses.replace(new.provenance, edits=(*earlier, last | edit._asdict()))
    edit.changed = changed_rows(old, new, given)
    return dataclasses.replace(new, provenance=provenance), edit, judged
