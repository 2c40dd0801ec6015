"""Score the reader and the tagger on the sentences that training held out."""

import collections
import itertools
import random
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score

from protolens_jax.pretraining.fillers import Fillers
from protolens_jax.pretraining.tagger_examples import Frames, fill
from protolens_jax.reader.kinds import Kind
from protolens_jax.reader.reader import OpinionReader
from protolens_jax.reader.sentences import Sentence
from protolens_jax.tagger.network import Tag
from protolens_jax.tagger.tagger import Tagger
from protolens_jax.text.details import PersonalDetail

_FILLINGS = 20
"""Each written frame is filled this many times."""


def _verdict(kinds: Sequence[int]) -> int:
    """Give a sentence one kind, from those of its clauses. Praise and a complaint cancel out."""
    balance = (Kind.POSITIVE in kinds) - (Kind.NEGATIVE in kinds)
    if balance:
        return Kind.NEUTRAL + balance
    return max([Kind.NEUTRAL, *(kind for kind in kinds if kind > Kind.POSITIVE)])


def _outline(kinds: Sequence[int]) -> list[int]:
    """List the kinds in order, without repeats and without neutral ones."""
    return [kind for kind, _ in itertools.groupby(kind for kind in kinds if kind != Kind.NEUTRAL)]


def f1_by_source(verdicts: Iterable[tuple[Sentence, int]]) -> dict[str, float]:
    """Give each source's macro F1, from sentences of one kind and the kind that each was given."""
    pairs = collections.defaultdict(list)
    for sentence, verdict in verdicts:
        pairs[sentence.source].append((sentence.parts[0].kind, verdict))
    figures = {}
    for source, own_pairs in sorted(pairs.items()):
        truth, given = np.array(own_pairs).T
        figures[source] = float(f1_score(truth, given, labels=np.unique(truth), average="macro"))
    return figures


def validate_reader(reader: OpinionReader, held_out: Sequence[Sentence], cache: Path) -> dict[str, float]:
    """Give each source's macro F1 on sentences of one kind, and the share of the others whose parts are all right.

    A reply is only known at the end of a review, so each is read after another sentence.
    """
    opening = "We were there in the spring. "
    texts = [opening + sentence.text.replace("{name}", "Sam") for sentence in held_out]
    reading = reader.read(texts, cache)
    own = reading.offsets[:, 0] >= len(opening)
    found = collections.defaultdict(list)
    for text, kind in zip(reading.texts[own].tolist(), reading.kinds[own].tolist(), strict=True):
        found[text].append(kind)

    verdicts = []
    outlines_agree = []
    for number, sentence in enumerate(held_out):
        kinds = [part.kind for part in sentence.parts]
        if len(kinds) == 1:
            verdicts.append((sentence, _verdict(found[number])))
        else:
            outlines_agree.append(_outline(kinds) == _outline(found[number]))

    return f1_by_source(verdicts) | {"sentences of several kinds": float(np.mean(outlines_agree))}


def _masked_characters(text: str, details: Sequence[PersonalDetail]) -> np.ndarray:
    is_masked = np.zeros(len(text), bool)
    for detail in details:
        is_masked[detail.start : detail.end] = True
    return is_masked


def validate_tagger(tagger: Tagger, held_out: Frames, fillers: Fillers) -> dict[str, float]:
    """Give the shares of names and addresses that are wholly masked, and of other things that are left alone."""
    rng = random.Random(0)
    filled = [fill(frame, fillers, rng) for frame in [*list(held_out.written) * _FILLINGS, *held_out.named]]
    texts = ["".join(text for text, _ in stretches) for stretches in filled]
    is_right = collections.defaultdict(list)
    for stretches, text, details in zip(filled, texts, tagger.find_details(texts), strict=True):
        is_masked = _masked_characters(text, details)
        is_a_letter = np.array([character.isalnum() for character in text])
        start = 0
        for number, (stretch, tag) in enumerate(stretches):
            own = slice(start, start + len(stretch))
            start = own.stop
            if tag != Tag.OTHER:
                is_right[f"{tag.name.lower()} masked"].append(is_masked[own][is_a_letter[own]].all())
            elif number % 2:
                is_right["dish, product, firm or place kept"].append(not is_masked[own].any())

    is_right["plain sentence kept"] = [not details for details in tagger.find_details(held_out.plain)]
    is_right["placeholder found"] = tagger.are_placeholders(held_out.placeholders).tolist()
    answers = [frame for frame in held_out.answers if "{" not in frame]
    is_right["short answer kept"] = (~tagger.are_placeholders(answers)).tolist()
    return {measure: float(np.mean(own)) for measure, own in sorted(is_right.items())}
