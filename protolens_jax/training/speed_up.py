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
from protolens_jax.text.chunks import batches
from protolens_jax.text.copies import text_keys
from protolens_jax.training.calibration import recalibrate, student_losses, validation_outputs_of, with_calibrated_head
from protolens_jax.training.head_task import Scored
from protolens_jax.training.lessons import choose_vocabulary, more_windows
from protolens_jax.training.sizing import windows_per_text
from protolens_jax.training.student import train_student
from protolens_jax.training.student_data import StudentData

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


def _teachers_transformer(model: Model) -> Pretrained:
    pretrained = pretrained_of(model)
    if pretrained is None or model.settings["model.span_embedding"] != "mean":
        how = "" if pretrained is None else ", span by span"
        raise ProtoLensError(
            f"A student learns from a transformer's vectors for windows, and this model reads with {model.title}{how}. "
            "Start from a model that was trained with the default encoder."
        )
    return pretrained


def _split_texts(model: Model, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The places of distinct texts to hold out, and of those to learn from.

    The model is surer of its training texts than of new ones, so others are held out first. Its training texts are
    learned from first, since their embeddings are in the cache.
    """
    keys, firsts = np.unique(text_keys(texts), return_index=True)
    if len(keys) < _FEWEST_TEXTS:
        raise ProtoLensError(f"A student needs at least {_FEWEST_TEXTS} different texts, and there are {len(keys)}.")
    rank = np.zeros(len(keys))
    split = model.provenance.split
    if split is not None:
        rank = np.isin(keys, split.train) * 1.0 - np.isin(keys, split.validation)
    shuffled = np.random.default_rng(model.settings["train.seed"]).permutation(len(keys))
    by_rank = np.argsort(rank[shuffled], kind="stable")
    order = firsts[shuffled[by_rank]]
    n_held_out = min(len(keys) // 10, _MOST_HELD_OUT)
    return order[:n_held_out], order[n_held_out:][::-1]


def teach_student(
    teacher: Model, texts: Sequence[str], labels: np.ndarray | None, most_read: int, progress: bool
) -> Student:
    """Teach a student. The transformer reads at most `most_read` of the first texts for it."""
    cutter = teacher.cutter
    per_text = max(windows_per_text(cutter, texts), 1.0)
    n_read = min(round(_MOST_TAUGHT / per_text), most_read)
    read = texts[: max(n_read, 1)]
    texts = read if labels is None else texts[: max(round(_MOST_WINDOWS / per_text), 1)]
    vocabulary = choose_vocabulary(teacher, _teachers_transformer(teacher), texts)
    phrases = vocabulary.words + more_windows(teacher, read, per_text * len(read))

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


def _label_outputs(
    teacher: Model, outputs: ValidationOutputs, labels: np.ndarray | None, new: int
) -> ValidationOutputs:
    """Give labels to as many of the held-out rows as can have one. The first `new` rows have not been learned.

    Without `labels`, the model knows those of its own held-out rows. Failing that they are drawn from its
    probabilities, and for no more rows than those were checked on.
    """
    if labels is not None:
        return outputs._replace(labels=labels[:new])
    earlier = teacher.provenance.validation_outputs
    held_out = teacher.provenance.held_out
    n_checked = 0 if held_out is None else len(held_out.correct)
    if earlier is not None and not earlier.drawn:
        known = dict(zip(earlier.keys.tolist(), earlier.labels, strict=False))
        keys = list(itertools.takewhile(known.__contains__, outputs.keys.tolist()))
        if keys and len(keys) >= min(new, n_checked) / 2:
            return outputs._replace(labels=np.array([known[key] for key in keys]))
    logits = teacher.head.logits(outputs.scores[0, : min(new, n_checked)])
    return outputs._replace(labels=teacher.targets.drawn(logits, np.random.default_rng(0)), drawn=np.array(True))


def _calibrate_student_alone(both: Model, held: Sequence[str], outputs: ValidationOutputs) -> Model:
    """Drop the transformer, and calibrate the head on what the student made of the `held` texts."""
    model = both.student_alone()
    own = outputs._replace(scores=outputs.scores[1:], likeness=outputs.likeness[1:])
    if n_labelled := len(own.labels):
        scored = Scored.of(own.scores[0, :n_labelled], Examples(held[:n_labelled], own.labels), model.class_weights)
        model = with_calibrated_head(model, model.head, scored)
    return recalibrate(model, own)


def judge_student(
    teacher: Model, student: Student, held: Sequence[str], labels: np.ndarray | None, max_loss: Any
) -> Model:
    """Add the student to the model, calibrate that on the `held` texts, and record what the student does there."""
    both = dataclasses.replace(teacher, student=dataclasses.replace(student, max_loss=float(max_loss or 0)))
    outputs = validation_outputs_of(both, held, np.empty(0))
    n_new = int((~teacher.provenance.trained_on(held, validated=True)).sum())
    outputs = _label_outputs(teacher, outputs, labels, n_new)
    if max_loss is None:
        new = _calibrate_student_alone(both, held, outputs)
        passed = np.zeros(len(held), bool)
    else:
        new = both = recalibrate(both, outputs)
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
    is_a_number = isinstance(max_loss, numbers.Real) and not isinstance(max_loss, bool)
    if max_loss is not None and not (is_a_number and 0 <= float(max_loss) <= 1):
        raise ProtoLensError(f"max_loss is a share of accuracy from 0 to 1, such as 0.003, or None, not {max_loss!r}.")
    _teachers_transformer(model)
    held, rest = _split_texts(model, texts)
    if max_loss is not None and len(held) < _ENOUGH_HELD_OUT:
        notify(
            [f"Only {len(held)} texts are held out, too few to keep to max_loss. Give more texts; they need no labels."]
        )
    teacher = dataclasses.replace(model, student=None)
    taught_texts = Subset(texts, rest)
    held_texts = Subset(texts, held)
    student = teach_student(teacher, taught_texts, None if labels is None else labels[rest], len(rest), progress)
    new = judge_student(teacher, student, held_texts, None if labels is None else labels[held], max_loss)
    if labels is not None and new.provenance.split is not None:
        new = dataclasses.replace(new, provenance=new.provenance.having_learned(taught_texts, held_texts))
    return new
