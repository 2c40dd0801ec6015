"""Turn sentences with slots into the tagger's batches, filled and varied anew each time."""

import itertools
import random
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.pretraining.fillers import Fillers
from protolens_jax.tagger.network import Spellings, Tag
from protolens_jax.tagger.spelling import Speller, lay_end_to_end
from protolens_jax.text.ragged import padded

PLACES = 4096
"""A batch has this many places for words."""
_SLOT = re.compile(r"\{(name|first|last|surname|address|dish|product|firm|place|word)\}")
_TAGS = {"name": Tag.NAME, "first": Tag.NAME, "last": Tag.NAME, "surname": Tag.NAME, "address": Tag.ADDRESS}
_CONTENT_WORDS = re.compile(r"\b[a-z]{4,}(?: [a-z]{3,}){0,2}\b")
_BETWEEN_SENTENCES = (" ", " ", " ", " ", " ", "\n", "\n\n")
_BARE_SLOTS = ("{dish}", "{product}", "{firm}", "{place}", "{word}", "{name}")
_BARE_SHARE = 0.1
"""This share of the short answers are one slot alone."""


class Frames(NamedTuple):
    """What the tagger learns from. A frame is a sentence with a slot, such as `{name}`, wherever a person is named.

    Attributes:
        written: Frames that were written for the tagger, with look-alikes of names and addresses.
        named: Other frames with a slot.
        people: Frames that have a name in place of a word such as "she".
        things: Frames that have a thing in place of a word such as "it".
        foreign: Frames of words from other languages, in no order.
        plain: Sentences with no slot.
        answers: Very short texts that are real answers.
        placeholders: Texts that stand in for an answer.
    """

    written: Sequence[str]
    named: Sequence[str]
    people: Sequence[str]
    things: Sequence[str]
    foreign: Sequence[str]
    plain: Sequence[str]
    answers: Sequence[str]
    placeholders: Sequence[str]


_SHARES = {
    "written": 24,
    "named": 8,
    "people": 12,
    "things": 14,
    "foreign": 8,
    "plain": 16,
    "answers": 12,
    "placeholders": 6,
}
"""Of a hundred texts, this many come from each kind of frame."""

TaggedText = list[tuple[str, Tag]]
"""A text in stretches, each with its tag."""


class TaggerBatch(NamedTuple):
    spellings: Spellings
    present: Any
    tags: Any


def fill(frame: str, fillers: Fillers, rng: random.Random) -> TaggedText:
    stretches = []
    for number, stretch in enumerate(_SLOT.split(frame)):
        if number % 2:
            stretches.append((fillers.draw(stretch, rng), _TAGS.get(stretch, Tag.OTHER)))
        else:
            stretches.append((stretch, Tag.OTHER))
    return stretches


def _vary_case(stretches: TaggedText, rng: random.Random) -> TaggedText:
    """Change the capitals as people do, so that the tagger takes them as a hint and no more."""

    def stress_some_words(text: str) -> str:
        return _CONTENT_WORDS.sub(lambda words: words[0].title() if rng.random() < 0.3 else words[0], text)

    changes: dict[Callable[[str], str], int] = {
        str: 72,
        stress_some_words: 14,
        str.lower: 8,
        str.upper: 3,
        str.title: 3,
    }
    (change,) = rng.choices(list(changes), list(changes.values()))
    change_of_details = str.lower if rng.random() < 0.04 else change
    return [(change_of_details(text) if tag else change(text), tag) for text, tag in stretches]


def _draw_text(frames: Frames, fillers: Fillers, rng: random.Random) -> TaggedText:
    (source,) = rng.choices(list(_SHARES), list(_SHARES.values()))
    frame = rng.choice(getattr(frames, source))
    if source == "answers" and rng.random() < _BARE_SHARE:
        frame = rng.choice(_BARE_SLOTS)
    if source in ("answers", "placeholders"):
        frame = frame.rstrip(".") + rng.choice(["", "", ".", "!"])
        frame = rng.choice([frame, frame[:1].upper() + frame[1:]])
    if source == "placeholders":
        return _vary_case([(frame, Tag.PLACEHOLDER)], rng)

    stretches = fill(frame, fillers, rng)
    if source != "answers" and rng.random() < 0.3:
        stretches.insert(0, (rng.choice(frames.plain) + rng.choice(_BETWEEN_SENTENCES), Tag.OTHER))
    if source != "answers" and rng.random() < 0.3:
        stretches.append((rng.choice(_BETWEEN_SENTENCES) + rng.choice(frames.plain), Tag.OTHER))
    return _vary_case(stretches, rng)


def _batch(texts: Sequence[TaggedText], speller: Speller) -> TaggerBatch:
    joined = ["".join(text for text, _ in stretches) for stretches in texts]
    places = lay_end_to_end(joined)
    stretches = list(itertools.chain.from_iterable(texts))
    tag_of_character = np.repeat([tag for _, tag in stretches], [len(text) for text, _ in stretches])
    text_starts = np.cumsum([0, *map(len, joined)])
    tags = tag_of_character.take(text_starts[places.texts] + places.offsets[:, 0], mode="clip")

    words = padded(places.words[:PLACES], PLACES)
    spellings = Spellings(*(column[words] for column in speller.spell(places.distinct)))
    return TaggerBatch(spellings, (words > 0).astype(np.float32)[:, None], padded(tags[:PLACES], PLACES))


def tagger_batch(frames: Frames, fillers: Fillers, speller: Speller, seed: int) -> TaggerBatch:
    rng = random.Random(seed)
    texts = []
    room = PLACES
    while room > 0:
        texts.append(_draw_text(frames, fillers, rng))
        room -= 6 + sum(len(text) for text, _ in texts[-1]) // 5  # This is about the number of its places.
    return _batch(texts, speller)
