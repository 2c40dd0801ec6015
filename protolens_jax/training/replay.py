"""Keep the opinion reader true while its encoder is tuned on a user's labels, by replaying its written sentences.

Labels alone move the vectors from under the reader's head, and twice as many plain facts then count as opinions.
"""

import dataclasses
import itertools
import random
import string
from collections.abc import Iterator

import numpy as np

from protolens_jax.data.devices import Devices
from protolens_jax.encoders.cache_location import cache_folder
from protolens_jax.reader.kinds import Kind
from protolens_jax.reader.people import read_people
from protolens_jax.reader.sentences import SHIPPED, Part, Sentence, read_written_opinions
from protolens_jax.reader.windows import WindowReader
from protolens_jax.runtime.tokenizer import Tokenizer
from protolens_jax.text.cutter import Cutter
from protolens_jax.training.reader_head import refit_head
from protolens_jax.training.setup import Setup

_PEOPLE_REPEATS = 2
"""The sentences about people are then about a quarter of all. A word for a person must stay no evidence."""
_OTHERS_TO_REFIT_ON = 4000
_LONGEST_RUN = 8
"""The cutter takes a longer run of signs for several words."""
_PEOPLE_WEIGHT = 1.0
"""In the head's last fit, they weigh this much beside all the others. More costs accuracy."""


def _read_sentences() -> tuple[list[Sentence], list[Sentence]]:
    """Give the sentences about people, and all the others. Those that measure the reader are left out."""
    folder = SHIPPED / "opinions"
    written = read_written_opinions(folder / "fields") + read_written_opinions(folder / "kinds")
    others = [sentence for sentence in written if not sentence.is_held_out]
    return read_people(folder / "people", held_out=False), others


def _read_parts() -> list[Part]:
    people, others = _read_sentences()
    sentences = others + _PEOPLE_REPEATS * people
    return [part for sentence in sentences for part in sentence.parts if "{name}" not in part.text]


def replay_sentences(
    cutter: Cutter, tokenizer: Tokenizer, rng: np.random.Generator
) -> Iterator[tuple[int, list[list[int]]]]:
    """Yield the kind of each part of a sentence, with its tokens as one window, in a shuffled order and without end."""
    parts = _read_parts()
    for place in itertools.cycle(rng.permutation(len(parts))):
        part = parts[place]
        yield int(part.kind), tokenizer([cutter.phrase(part.text)])


def _runs_of_signs() -> list[Sentence]:
    """A row of one sign can be a window of its own. It is no opinion, but no written sentence says so."""
    runs = [sign * length for sign in string.punctuation for length in range(1, _LONGEST_RUN + 1)]
    return [Sentence((Part(run, Kind.NEUTRAL),), "signs") for run in runs]


def refit_reader(setup: Setup) -> Setup:
    """Fit the reader's head to the tuned encoder, so that it is sure again that a fact about a person is no opinion."""
    if setup.reader is None or setup.pretrained is None:
        return setup
    people, others = _read_sentences()
    some_others = random.Random(0).sample(others, min(_OTHERS_TO_REFIT_ON, len(others)))
    head = {name: setup.reader[name] for name in ("kernel", "bias")}
    reader = WindowReader(setup.pretrained, head, setup.reader["mood_axes"])
    cache = cache_folder(setup.config.encoder.cache_dir)
    refitted = refit_head(reader, people + _runs_of_signs(), some_others, cache, people_weight=_PEOPLE_WEIGHT)
    everyone = Devices(everywhere=setup.config.distributed.enabled)
    everyone.wait_for_all()
    return dataclasses.replace(setup, reader=setup.reader | everyone.from_process_0(refitted))
