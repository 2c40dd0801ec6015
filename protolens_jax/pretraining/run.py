"""Train each shipped model from its sources, save it and score it."""

import functools
import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from protolens_jax.pretraining.fillers import Fillers
from protolens_jax.pretraining.mood_teacher import label_sentences_of, soften_labels, train_teacher
from protolens_jax.pretraining.reader import Schedule, train_reader
from protolens_jax.pretraining.reader_examples import join_short_sentences, vary
from protolens_jax.pretraining.resuming import file_for, save_arrays
from protolens_jax.pretraining.sources import Sentence, read_public_opinions, read_written_opinions
from protolens_jax.pretraining.tagger import train_tagger
from protolens_jax.pretraining.tagger_sources import gather_frames, read_texts_without_names, split_frames
from protolens_jax.pretraining.validation import validate_reader, validate_tagger
from protolens_jax.reader.reader import OpinionReader, default_encoder, load_for_onnx
from protolens_jax.tagger.tagger import Tagger

_LARGE = "intfloat/e5-large-v2@f169b11e22de13617baa190a028a32f3493550b6"
"""This encoder is the reader's teacher, and gives the tagger what it knows of words."""
_SCHEDULE = Schedule(rows=16, learning_rate=1e-3)
_PASSES = 4
_REVIEWS = ("cebab", "vader_products")
"""The public sources whose sentences the teacher labels."""
_TAGGER_STEPS = 5000


class Sources(NamedTuple):
    """What the models learn from.

    Attributes:
        folder: Where the model-written sentences are.
        fields: Those that are ordinary opinions in some field.
        kinds: Those that each show one kind of sentence, and whose labels no teacher may change.
        public: Sentences that people labelled.
        without_names: Public texts whose publishers took the names out.
    """

    folder: Path
    fields: list[Sentence]
    kinds: list[Sentence]
    public: list[Sentence]
    without_names: list[str]


def read_sources(sentences: Path, data: Path) -> Sources:
    fields = read_written_opinions(sentences / "opinions" / "fields")
    kinds = read_written_opinions(sentences / "opinions" / "kinds")
    return Sources(sentences, fields, kinds, read_public_opinions(data), read_texts_without_names(data))


def make_tagger(sources: Sources, folder: Path, weights: Path) -> dict[str, float]:
    """Train the tagger, with its checkpoints in `folder`. Write its `weights`, and give its validation figures."""
    taught = file_for(folder, "names-{}.json", sources.public)
    frames = gather_frames(
        sources.folder, sources.fields + sources.kinds, sources.public, sources.without_names, taught
    )
    training, validation = split_frames(frames)
    stored = train_tagger(
        load_for_onnx(_LARGE), training, Fillers(sources.folder, held_out=False), _TAGGER_STEPS, folder
    )
    save_arrays(stored, weights)
    return validate_tagger(Tagger(stored), validation, Fillers(sources.folder, held_out=True))


def _for_training(sentences: Sequence[Sentence]) -> list[Sentence]:
    return [sentence for sentence in sentences if not sentence.is_held_out]


def _taught_sentences(sources: Sources, folder: Path) -> tuple[list[Sentence], list[Sentence]]:
    """Train the teacher, and give the public and the written sentences with its verdicts."""
    public = _for_training(sources.public)
    fields = _for_training(sources.fields)
    teacher = train_teacher(load_for_onnx(_LARGE), public, fields, folder)
    hard = soften_labels([sentence for sentence in public if sentence.is_hard], teacher, folder)
    reviews = label_sentences_of([sentence for sentence in public if sentence.source in _REVIEWS], teacher, folder)
    # The hard sentences are few, so each counts twice.
    return hard + hard + reviews, soften_labels(fields, teacher, folder) + _for_training(sources.kinds)


def _all_passes(public: list[Sentence], written: list[Sentence], fillers: Fillers) -> list[Sentence]:
    """Lay the passes end to end, each shuffled and varied anew."""
    rng = random.Random(0)
    draw_name = functools.partial(fillers.draw, "name", rng)
    passes = []
    for _ in range(_PASSES):
        sentences = [*public, *written, *join_short_sentences(written, rng)]
        rng.shuffle(sentences)
        passes += [vary(sentence, draw_name, rng) for sentence in sentences]
    return passes


def make_reader(sources: Sources, folder: Path, weights: Path) -> dict[str, float]:
    """Train the reader, with its checkpoints in `folder`. Write its `weights`, and give its validation figures."""
    public, written = _taught_sentences(sources, folder / "teacher")
    sentences = _all_passes(public, written, Fillers(sources.folder, held_out=False))
    trained = train_reader(default_encoder(), sentences, _SCHEDULE, folder)
    save_arrays(trained, weights)
    held_out = [sentence for sentence in sources.public + sources.fields + sources.kinds if sentence.is_held_out]
    return validate_reader(OpinionReader(default_encoder(), trained), held_out, folder)
