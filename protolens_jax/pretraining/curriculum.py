"""What the reader learns in which order: first from many written sentences, and then from the few real ones.

The real sentences that people labelled are the hardest, and the most like users' own. They are too few to
teach the language, so they come last, and settle where one mood ends and the next begins. They also carry their
writers' prejudices, so the sentences about kinds of people come with them.
"""

import functools
import random
from typing import NamedTuple

from protolens_jax.pretraining.fillers import Fillers
from protolens_jax.pretraining.reader import Schedule, Stage
from protolens_jax.pretraining.reader_examples import drop_words, join_short_sentences, vary
from protolens_jax.reader.sentences import Sentence

FIRST_SCHEDULE = Schedule(rows=16, optimiser="muon", learning_rate=1.6e-3)
LAST_SCHEDULE = FIRST_SCHEDULE._replace(learning_rate=7e-4)
_PASSES = 3
_HARD_REPEATS = 7
_REVISED = 0.2
"""The last stage repeats this share of the first one's sentences, which alone show requests, replies and the like."""
_REVIEWS_FOR_A_HEAD = 15_000
_WRITTEN_FOR_A_HEAD = 30_000
"""A linear head needs no more sentences than these."""


class Lessons(NamedTuple):
    """The sentences to learn from.

    Attributes:
        written: The model-written ones.
        reviews: Those of public reviews, which the teachers alone labelled.
        hard: DynaSent's, which people and the teachers labelled.
        rated: VADER's, which people alone labelled.
        people: Model-written ones about kinds of people.
    """

    written: list[Sentence]
    reviews: list[Sentence]
    hard: list[Sentence]
    rated: list[Sentence]
    people: list[Sentence]


def _one_pass(public: list[Sentence], written: list[Sentence], fillers: Fillers, rng: random.Random) -> list[Sentence]:
    """Shuffle and vary the sentences, among some that join written ones."""
    draw_name = functools.partial(fillers.draw, "name", rng)
    sentences = [*public, *written, *join_short_sentences(written, rng)]
    rng.shuffle(sentences)
    return [vary(sentence, draw_name, rng) for sentence in sentences]


def _some_to_revise(sentences: list[Sentence], rng: random.Random) -> list[Sentence]:
    return rng.sample(sentences, round(_REVISED * len(sentences)))


def _as_mood_only(sentence: Sentence) -> Sentence:
    """Its labellers could not call it a request or a mention, so their "neutral" must not unteach those."""
    return sentence._replace(parts=tuple(part._replace(is_mood_only=True) for part in sentence.parts))


def plan_stages(lessons: Lessons, fillers: Fillers) -> list[Stage]:
    rng = random.Random(0)
    first = []
    for _ in range(_PASSES):
        first += _one_pass(lessons.reviews, lessons.written, fillers, rng)

    real = [drop_words(_as_mood_only(sentence), rng) for sentence in lessons.hard * _HARD_REPEATS + lessons.rated]
    reviews = _some_to_revise(lessons.reviews, rng)
    written = _some_to_revise(lessons.written, rng)
    last = _one_pass(real + reviews + lessons.people, written, fillers, rng)
    return [Stage(first, FIRST_SCHEDULE), Stage(last, LAST_SCHEDULE)]


def plan_windows(last: Stage, lessons: Lessons, fillers: Fillers) -> list[Sentence]:
    """Give the reader of windows the last stage's sentences, and those about people once more."""
    return [*last.sentences, *_one_pass(lessons.people, [], fillers, random.Random(0))]


def plan_large_head(lessons: Lessons, fillers: Fillers) -> list[tuple[list[Sentence], float]]:
    """Give the large encoder's head some sentences of each sort, with their weight in all."""
    rng = random.Random(0)
    draw_name = functools.partial(fillers.draw, "name", rng)
    reviews = rng.sample(lessons.reviews, min(_REVIEWS_FOR_A_HEAD, len(lessons.reviews)))
    written = rng.sample(lessons.written, min(_WRITTEN_FOR_A_HEAD, len(lessons.written)))
    written = [vary(sentence, draw_name, rng) for sentence in written]
    people = [vary(sentence, draw_name, rng) for sentence in lessons.people]
    return [(written, 0.4), (reviews, 0.3), (lessons.hard, 0.2), (people, 0.1)]


def plan_window_head(
    people: list[Sentence], others: list[Sentence], fillers: Fillers
) -> tuple[list[Sentence], list[Sentence]]:
    """Give the head of the windows the sentences about people, and some others whose verdicts it must keep."""
    rng = random.Random(0)
    return _one_pass(people, [], fillers, rng), _one_pass(_some_to_revise(others, rng), [], fillers, rng)
