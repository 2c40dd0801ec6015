"""Have far larger readers judge the small one's sentences.

Labels say what a sentence means to a person. The teachers' doubt says how much of that can be told from its words, and
the small reader learns more from the two together than from the labels alone.
"""

import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import softmax
from tqdm import tqdm

from protolens_jax.pretraining.reader import Schedule, Stage, train_reader
from protolens_jax.reader.kinds import MOODS
from protolens_jax.reader.reader import CUTTER, OpinionReader
from protolens_jax.reader.sentences import Part, Sentence
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.text.chunks import batches

_RANK = 16
_SCHEDULE = Schedule(rows=8, optimiser="adamw", learning_rate=4e-4)
_WRITTEN = 5000
"""A teacher is slow, so it learns from DynaSent and from this many of the written sentences."""
_TEACHERS_SHARE = 0.6
"""The teachers give this share of a labelled sentence's target."""
_CHARACTERS_AT_ONCE = 50_000


def has_one_mood(sentence: Sentence) -> bool:
    return len(sentence.parts) == 1 and sentence.parts[0].kind in MOODS


def train_teacher(
    encoder: Pretrained, public: Sequence[Sentence], written: Sequence[Sentence], folder: Path
) -> OpinionReader:
    hard = [sentence for sentence in public if sentence.is_hard]
    plain = [sentence for sentence in written if has_one_mood(sentence) and "{name}" not in sentence.text]
    rng = random.Random(0)
    sentences = [*hard, *hard, *rng.sample(plain, min(_WRITTEN, len(plain)))]
    rng.shuffle(sentences)
    return OpinionReader(encoder, train_reader(encoder, _RANK, [Stage(sentences, _SCHEDULE)], folder))


def _ask(teacher: OpinionReader, texts: Sequence[str], cache: Path) -> np.ndarray:
    with_names = (text.replace("{name}", "Sam") for text in tqdm(texts, "Asking a teacher", mininterval=10))
    return np.concatenate([teacher.moods(some, cache) for some in batches(with_names, _CHARACTERS_AT_ONCE)])


def _judge(teachers: Sequence[OpinionReader], texts: Sequence[str], cache: Path) -> np.ndarray:
    """Give each mood's probability by the teachers' mean logits, [texts, moods]. The `cache` keeps their answers."""
    verdicts = [_ask(teacher, texts, cache) for teacher in teachers]
    return np.asarray(softmax(np.log(verdicts).mean(axis=0), axis=1))


def soften_labels(sentences: Sequence[Sentence], teachers: Sequence[OpinionReader], cache: Path) -> list[Sentence]:
    """Blend the teachers' verdict into the label of each sentence that has one mood."""
    judged = [sentence for sentence in sentences if has_one_mood(sentence)]
    softened = [sentence for sentence in sentences if not has_one_mood(sentence)]
    for sentence, verdict in zip(judged, _judge(teachers, [one.text for one in judged], cache), strict=True):
        (part,) = sentence.parts
        moods = _TEACHERS_SHARE * verdict + (1 - _TEACHERS_SHARE) * np.eye(len(MOODS))[part.kind]
        softened.append(sentence._replace(parts=(part._replace(moods=tuple(moods.tolist())),)))
    return softened


def label_sentences_of(reviews: Sequence[Sentence], teachers: Sequence[OpinionReader], cache: Path) -> list[Sentence]:
    """Split reviews into sentences. A review's label need not hold for each, so the teachers alone label them."""
    texts = [review.text[start:end] for review in reviews for start, end in CUTTER.sentence_spans(review.text)]
    parts = (
        Part(text, MOODS[verdict.argmax()], tuple(verdict.tolist()))
        for text, verdict in zip(texts, _judge(teachers, texts, cache), strict=True)
    )
    return [Sentence((part,), "reviews") for part in parts]
