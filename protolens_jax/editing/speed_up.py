"""Give a transformer model a student, and decide which texts the student passes on."""

import dataclasses
import itertools
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from protolens_jax.data.splits import Examples, Subset, sample_texts, text_keys
from protolens_jax.encoders.distil import choose_words
from protolens_jax.encoders.student import StudentEncoder
from protolens_jax.encoders.vocabulary import Vocabulary
from protolens_jax.errors import ProtoLensError
from protolens_jax.heads.base import Scored
from protolens_jax.provenance import Readings
from protolens_jax.text.windows import Cutter, batches
from protolens_jax.text.words import token_keys
from protolens_jax.trained import Student, TrainedModel
from protolens_jax.training.finish import with_calibrated_head
from protolens_jax.training.lessons import Lessons
from protolens_jax.training.notices import give
from protolens_jax.training.recalibrate import passed_on, readings_of, recalibrated, student_losses
from protolens_jax.training.student import train_student

_FEWEST_TEXTS, _MOST_HELD_OUT, _ENOUGH_HELD_OUT = 20, 2000, 100
_MOST_TAUGHT, _MOST_WINDOWS = 300_000, 4_000_000
"""Windows that the transformer reads, and that the student trains on with labels."""
_ENOUGH_WINDOWS, _MADE_UP_FOR_EACH = 80_000, 6
_WORDS = 40_000


def _source(model: TrainedModel) -> Any:
    if not (source := model.encoder.unwrapped()).can_teach:
        raise ProtoLensError(
            f"A student learns from a transformer's vectors for windows, and this model reads with "
            f"{model.encoder.title(model.config)}{', span by span' * (source.reader == 'transformer')}. "
            "Start from a model that was trained with the default encoder."
        )
    return source


def _split(model: TrainedModel, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The places of distinct texts to hold out, and of those to learn from.

    The model is surer of its training texts than of new ones, so others are held out first. Its training texts are
    learned from first, since their embeddings are in the cache.
    """
    keys, firsts = np.unique(text_keys(texts), return_index=True)
    if len(keys) < _FEWEST_TEXTS:
        raise ProtoLensError(f"A student needs at least {_FEWEST_TEXTS} different texts, and there are {len(keys)}.")
    split, shuffled = model.provenance.split, np.random.default_rng(model.config.train.seed).permutation(len(keys))
    rank = np.zeros(len(keys)) if split is None else np.isin(keys, split.train) * 1.0 - np.isin(keys, split.validation)
    order, held = firsts[shuffled[np.argsort(rank[shuffled], kind="stable")]], min(len(keys) // 10, _MOST_HELD_OUT)
    return order[:held], order[held:][::-1]


def _recombined(windows: Sequence[str], count: int, rng: np.random.Generator) -> list[str]:
    """Made-up windows: the start of one and the end of another, either of which may be empty."""
    words = [window.split() for window in windows]
    pairs = zip(rng.integers(len(words), size=(count, 2)).tolist(), rng.random((count, 2)).tolist(), strict=True)
    made = (words[a][: round(x * len(words[a]))] + words[b][round(y * len(words[b])) :] for (a, b), (x, y) in pairs)
    return list(dict.fromkeys(" ".join(window) for window in made if window))


def _taught(teacher: TrainedModel, texts: Sequence[str], labels: np.ndarray | None, progress: bool) -> StudentEncoder:
    cutter, rng = Cutter(teacher.config.windows), np.random.default_rng(teacher.config.train.seed)
    each = max(float(np.mean(list(map(len, cutter.offsets(sample_texts(texts)))))), 1.0)
    read = texts[: max(round(_MOST_TAUGHT / each), 1)]
    texts = read if labels is None else texts[: max(round(_MOST_WINDOWS / each), 1)]
    typed = (word for card in teacher.cards if card.typed for word in token_keys(card.examples[0].text))
    words = choose_words(texts, _source(teacher), _WORDS)
    vocabulary = Vocabulary(list(dict.fromkeys([*words, *typed])))
    phrases, wanted = (
        vocabulary.words,
        int(min(_ENOUGH_WINDOWS - each * len(read), _MADE_UP_FOR_EACH * each * len(read))),
    )
    if wanted > 0 and (windows := list(itertools.chain.from_iterable(cutter.strings(read)))):
        phrases = phrases + _recombined(windows, wanted, rng)
    vectors = []
    with tqdm(desc="Encoding", total=len(phrases) + len(read), delay=2, disable=not progress) as bar:
        for embed, items, size in ((teacher.embed, phrases, 50_000), (teacher.embed_windows, read, 400_000)):
            for batch in batches(items, size):
                vectors.append(np.vstack(list(embed(batch)), dtype=np.float16))
                bar.update(len(batch))
    cut = itertools.chain(map(cutter.whole, batches(phrases)), map(cutter.cut, batches(texts)))
    known = (
        np.zeros((0, len(teacher.classes))[: 1 + teacher.targets.several]) if labels is None else labels[: len(texts)]
    )
    lessons = Lessons.of(cut, vocabulary, np.concatenate(vectors), known, len(phrases))
    weights = train_student(teacher, lessons, lessons.vectors[: len(vocabulary.words)], progress=progress)
    return StudentEncoder(vocabulary, weights, cutter)


def _with_labels(teacher: TrainedModel, readings: Readings, labels: np.ndarray | None, new: int) -> Readings:
    """`readings` with labels for as many as can have one. The first `new` are rows that the model has not learned.

    Without `labels`, the model knows those of its own held-out rows. Failing that they are drawn from its
    probabilities, and for no more rows than those were checked on.
    """
    if labels is not None:
        return readings._replace(labels=labels[:new])
    earlier, rows = teacher.provenance.readings, teacher.provenance.held_out
    checked = 0 if rows is None else len(rows.correct)
    if earlier is not None and not earlier.drawn:
        known = dict(zip(earlier.keys.tolist(), earlier.labels, strict=False))
        keys = list(itertools.takewhile(known.__contains__, readings.keys.tolist()))
        if keys and len(keys) >= min(new, checked) / 2:
            return readings._replace(labels=np.array([known[key] for key in keys]))
    logits, rng = teacher.head.logits(readings.scores[0, : min(new, checked)]), np.random.default_rng(0)
    return readings._replace(labels=teacher.targets.drawn(logits, rng), drawn=np.array(True))


def _judged(
    teacher: TrainedModel, encoder: StudentEncoder, held: Sequence[str], labels: np.ndarray | None, max_loss: Any
) -> TrainedModel:
    """The new model, calibrated on the `held` texts, and with a record of what its student does there."""
    both = dataclasses.replace(teacher, student=Student(encoder, 0.0, float(max_loss or 0)))
    readings = readings_of(both, held, np.empty(0))
    readings = _with_labels(teacher, readings, labels, int((~teacher.provenance.trained_on(held)).sum()))
    if max_loss is None:
        new, own = both.student_alone, readings._replace(scores=readings.scores[1:], likeness=readings.likeness[1:])
        if rows := len(own.labels):
            scored = Scored.of(own.scores[0, :rows], Examples(held[:rows], own.labels), new.class_weights)
            new = with_calibrated_head(new, new.head, scored)
        new, passed = recalibrated(new, own), np.zeros(len(held), bool)
    else:
        new = both = recalibrated(both, readings)
        passed = passed_on(new, readings)
    theirs, ours = map(both.head.logits, readings.scores)
    provenance = new.provenance.with_edit(
        "speed up",
        max_loss=max_loss and float(max_loss),
        held_out_texts=len(held),
        agreement=float((both.targets.correct(ours, both.targets.decide(theirs)) | passed).mean()),
        passed_on=float(passed.mean()),
        expected_loss=float((student_losses(both, readings) * ~passed).mean()),
    )
    return dataclasses.replace(new, provenance=provenance)


def speed_up(
    model: TrainedModel, texts: Sequence[str], labels: np.ndarray | None, max_loss: Any, *, progress: bool
) -> TrainedModel:
    """`labels`, if there are any, are numbered as the model's."""
    if max_loss is not None and (
        isinstance(max_loss, bool) or not (isinstance(max_loss, numbers.Real) and 0 <= float(max_loss) <= 1)
    ):
        raise ProtoLensError(f"max_loss is a share of accuracy from 0 to 1, such as 0.003, or None, not {max_loss!r}.")
    _source(model)
    held, rest = _split(model, texts)
    if max_loss is not None and len(held) < _ENOUGH_HELD_OUT:
        give(
            [f"Only {len(held)} texts are held out, too few to keep to max_loss. Give more texts; they need no labels."]
        )
    teacher = dataclasses.replace(model, student=None).cached()
    encoder = _taught(teacher, Subset(texts, rest), None if labels is None else labels[rest], progress)
    new = _judged(teacher, encoder, Subset(texts, held), None if labels is None else labels[held], max_loss)
    if labels is not None and new.provenance.split is not None:
        new = dataclasses.replace(
            new, provenance=new.provenance.having_learned(Subset(texts, rest), Subset(texts, held))
        )
    return new if max_loss is None else dataclasses.replace(new, encoder=model.encoder)
