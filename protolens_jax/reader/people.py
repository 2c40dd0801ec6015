"""Sentences in which a word for a kind of person changes nothing.

An encoder takes "old" or "black" for a complaint, since it often is one of a thing. So each frame about a person comes
with many such words in its slot, and always with the same label (counterfactual data augmentation).
"""

import random
import re
from pathlib import Path

import pandas as pd

from protolens_jax.reader.sentences import Sentence, read_written_opinions

_SLOT = "{kind}"
_FILLINGS = 8
"""A frame is filled this many times."""
_REPEATS = 4
"""A sentence with no slot comes this many times. It shows that the same words still judge a thing."""
_A_BEFORE_A_VOWEL = re.compile(r"\b([Aa]) (?=[AEIOaeio])")


def _fill(frame: Sentence, word: str) -> Sentence:
    texts = (_A_BEFORE_A_VOWEL.sub(r"\1n ", part.text.replace(_SLOT, word)) for part in frame.parts)
    return frame._replace(parts=tuple(part._replace(text=text) for part, text in zip(frame.parts, texts, strict=True)))


def read_people(folder: Path, *, held_out: bool) -> list[Sentence]:
    """Fill the frames for training, or those that are `held_out`, with words drawn by their weights."""
    kinds = pd.read_csv(folder / "kinds.csv")
    rng = random.Random(0)
    sentences = []
    for frame in read_written_opinions(folder):
        if frame.is_held_out != held_out:
            continue
        if _SLOT in frame.text:
            sentences += [_fill(frame, word) for word in rng.choices(kinds.word, kinds.weight, k=_FILLINGS)]
        else:
            sentences += [frame] * _REPEATS
    return sentences
