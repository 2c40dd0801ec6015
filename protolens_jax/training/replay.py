"""The opinion reader's written sentences, which are replayed while an encoder is tuned on a user's labels.

Labels alone move the vectors from under the reader's head, and twice as many plain facts then count as opinions.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from protolens_jax.reader.people import read_people
from protolens_jax.reader.sentences import SHIPPED, Part, read_written_opinions
from protolens_jax.runtime.tokenizer import Tokenizer
from protolens_jax.text.cutter import Cutter

_PEOPLE_REPEATS = 2
"""The sentences about people are then about a quarter of all. A word for a person must stay no evidence."""


def _read_parts() -> list[Part]:
    """Leave out the sentences that measure the reader, and those with a slot for a name."""
    folder = SHIPPED / "opinions"
    written = read_written_opinions(folder / "fields") + read_written_opinions(folder / "kinds")
    sentences = [sentence for sentence in written if not sentence.is_held_out]
    sentences += _PEOPLE_REPEATS * read_people(folder / "people", held_out=False)
    return [part for sentence in sentences for part in sentence.parts if "{name}" not in part.text]


def replay_sentences(
    cutter: Cutter, tokenizer: Tokenizer, rng: np.random.Generator
) -> Iterator[tuple[int, list[list[int]]]]:
    """Yield the kind of each part of a sentence, with its tokens as one window, in a shuffled order and without end."""
    parts = _read_parts()
    for place in itertools.cycle(rng.permutation(len(parts))):
        part = parts[place]
        yield int(part.kind), tokenizer([cutter.phrase(part.text)])
