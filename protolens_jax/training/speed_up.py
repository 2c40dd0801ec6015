"""Give a transformer model a student, and decide which texts the student passes on."""

import dataclasses
import itertools
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from protolens_jax.data.splits import Examples, Subset
from protolens_jax.encoders.base import pretrained_of
from protolens_jax.evaluate.held_out import is_passed_on
from protolens_jax.inference.predictors import predictor_of
from protolens_jax.runtime.errors import ProtoLensError, notify
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.provenance import ValidationOutputs
from protolens_jax.runtime.student import Student
from protolens_jax.text.ragged import batches
from protolens_jax.text.words import text_keys
from protolens_jax.training.calibration import recalibrated, student_losses, validation_outputs_of
from protolens_jax.training.finish import with_calibrated_head
from protolens_jax.training.heads import Scored
from protolens_jax.training.lessons import choose_vocabulary, more_windows
from protolens_jax.training.sizing import windows_per_text
from protolens_jax.training.student import StudentData, train_student

_FEWEST_TEXTS = 20
"""With fewer texts, a tenth would not hold two to judge the student on."""
_MOST_HELD_OUT = 2000
"""The transformer must read each held-out text, so there are at most this many."""
_ENOUGH_HELD_OUT = 100
"""Fewer held-out texts get a notice, since they cannot show a small loss."""
_MOST_TAUGHT = 300_000
"""The transformer reads at most this many of the user's windows for the student, which bounds the time."""
_MOST_WINDOWS = 4_000_000
"""The student trains on at most this many windows with labels, which bounds the memory."""


def _source(model: Model) -> Pretrained:
    if (pretrained := pretrained_of(model)) is None or model.settings["model.span_embedding"] != "mean":
        raise ProtoLensError(
            f"A student learns from a transformer's vectors for windows, and this model reads with "
            f"{model.title}{', span by span' * (pretrained is not None)}. "
            "Start from a model that was trained with the default encoder."
        )
    return pretrained


def _split(model: Model, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The places of distinct texts to hold out, and of those to learn from.

    The model is surer of its training texts than of new ones, so others are held out first. Its training texts are
    learned from first, since their embeddings are in the cache.
    """
    keys, firsts = np.unique(text_keys(texts), return_index=True)
    if len(keys) < _FEWEST_TEXTS:
        raise ProtoLensError(f"A student needs at least {_FEWEST_TEXTS} different texts, and there are {len(keys)}.")
    split, shuffled = model.provenance.split, np.random.default_rng(model.settings["train.seed"]).permutation(len(keys))
    rank = np.zeros(len(keys)) if split is None else np.isin(keys, split.train) * 1.0 - np.isin(keys, split.validation)
    order, held = firsts[shuffled[np.argsort(rank[shuffled], kind="stable")]], min(len(keys) // 10, _MOST_HELD_OUT)
    return order[:held], order[held:][::-1]


def _taught(teacher: Model, texts: Sequence[str], labels: np.ndarray | None, most_read: int, progress: bool) -> Student:
    """Teach a student. The transformer reads at most `most_read` of the first texts for it."""
    cutter = teacher.cutter
    each = max(windows_per_text(cutter, texts), 1.0)
    read = texts[: max(min(round(_MOST_TAUGHT / each), most_read), 1)]
    texts = read if labels is None else texts[: max(round(_MOST_WINDOWS / each), 1)]
    vocabulary = choose_vocabulary(teacher, _source(teacher), texts)
    phrases = vocabulary.words + more_windows(teacher, read, each * len(read))

    predictor = predictor_of(teacher, cached=True)
    vectors = []
    with tqdm(desc="Encoding", total=len(phrases) + len(read), delay=2, disable=not progress) as bar:
        for batch in batches(phrases, 200_000):
            vectors.append(predictor.embed(batch).astype(np.float16))
            bar.update(len(batch))
        for batch in batches(read, 400_000):
            vectors += [windows.vectors.astype(np.float16) for windows in predictor.embed_windows(batch)]
            bar.update(len(batch))

    cut = itertools.chain(map(cutter.uncut, batches(phrases)), map(cutter.cut, batches(texts)))
    if labels is None:
        labels = np.zeros((0, len(teacher.classes)) if teacher.targets.several else 0, int)
    data = StudentData.of(cut, vocabulary, np.concatenate(vectors), labels[: len(texts)], len(phrases))
    weights = train_student(teacher, data, data.vectors[: len(vocabulary.words)], progress=progress)
    return Student(vocabulary, weights)


def _with_labels(teacher: Model, outputs: ValidationOutputs, labels: np.ndarray | None, new: int) -> ValidationOutputs:
    """Give labels to as many of the held-out rows as can have one. The first `new` rows have not been learned.

    Without `labels`, the model knows those of its own held-out rows. Failing that they are drawn from its
    probabilities, and for no more rows than those were checked on.
    """
    if labels is not None:
        return outputs._replace(labels=labels[:new])
    earlier, rows = teacher.provenance.validation_outputs, teacher.provenance.held_out
    checked = 0 if rows is None else len(rows.correct)
    if earlier is not None and not earlier.drawn:
        known = dict(zip(earlier.keys.tolist(), earlier.labels, strict=False))
        keys = list(itertools.takewhile(known.__contains__, outputs.keys.tolist()))
        if keys and len(keys) >= min(new, checked) / 2:
            return outputs._replace(labels=np.array([known[key] for key in keys]))
    logits, rng = teacher.head.logits(outputs.scores[0, : min(new, checked)]), np.random.default_rng(0)
    return outputs._replace(labels=teacher.targets.drawn(logits, rng), drawn=np.array(True))


def _judged(teacher: Model, student: Student, held: Sequence[str], labels: np.ndarray | None, max_loss: Any) -> Model:
    """Add the student to the model, calibrate that on the `held` texts, and record what the student does there."""
    both = dataclasses.replace(teacher, student=dataclasses.replace(student, max_loss=float(max_loss or 0)))
    outputs = validation_outputs_of(both, held, np.empty(0))
    outputs = _with_labels(teacher, outputs, labels, int((~teacher.provenance.trained_on(held, validated=True)).sum()))
    if max_loss is None:
        new, own = both.student_alone(), outputs._replace(scores=outputs.scores[1:], likeness=outputs.likeness[1:])
        if rows := len(own.labels):
            scored = Scored.of(own.scores[0, :rows], Examples(held[:rows], own.labels), new.class_weights)
            new = with_calibrated_head(new, new.head, scored)
        new, passed = recalibrated(new, own), np.zeros(len(held), bool)
    else:
        new = both = recalibrated(both, outputs)
        passed = is_passed_on(new, outputs)
    theirs, ours = map(both.head.logits, outputs.scores)
    provenance = new.provenance.with_edit(
        "speed up",
        max_loss=max_loss and float(max_loss),
        held_out_texts=len(held),
        agreement=float((both.targets.correct(ours, both.targets.decide(theirs)) | passed).mean()),
        passed_on=float(passed.mean()),
        expected_loss=float((student_losses(both, outputs) * ~passed).mean()),
    )
    return dataclasses.replace(new, provenance=provenance)


def speed_up(model: Model, texts: Sequence[str], labels: np.ndarray | None, max_loss: Any, *, progress: bool) -> Model:
    """Give a model a student. Any `labels` are numbered as the model's classes are."""
    if max_loss is not None and (
        isinstance(max_loss, bool) or not (isinstance(max_loss, numbers.Real) and 0 <= float(max_loss) <= 1)
    ):
        raise ProtoLensError(f"max_loss is a share of accuracy from 0 to 1, such as 0.003, or None, not {max_loss!r}.")
    _source(model)
    held, rest = _split(model, texts)
    if max_loss is not None and len(held) < _ENOUGH_HELD_OUT:
        notify(
            [f"Only {len(held)} texts are held out, too few to keep to max_loss. Give more texts; they need no labels."]
        )
    teacher = dataclasses.replace(model, student=None)
    student = _taught(teacher, Subset(texts, rest), None if labels is None else labels[rest], len(rest), progress)
    new = _judged(teacher, student, Subset(texts, held), None if labels is None else labels[held], max_loss)
    if labels is not None and new.provenance.split is not None:
        new = dataclasses.replace(
            new, provenance=new.provenance.having_learned(Subset(texts, rest), Subset(texts, held))
        )
    return new


def student_of(teacher: Model, taught: Examples, others: Examples, held: Examples, *, progress: bool) -> Model:
    """The light recipe's model: the student alone of a `teacher` that trained on the `taught` rows."""
    texts, labels = [*taught.texts, *others.texts], np.concatenate([taught.labels, others.labels])
    new = _judged(teacher, _taught(teacher, texts, labels, len(taught), progress), held.texts, held.labels, None)
    rows = {"training": len(texts), "validation": len(held)}
    provenance = dataclasses.replace(
        new.provenance.having_learned(texts, held.texts), edits=teacher.provenance.edits, rows=rows
    )
    return dataclasses.replace(new, provenance=provenance)
