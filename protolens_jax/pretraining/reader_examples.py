"""Turn labelled sentences into the reader's batches, varied anew for each pass."""

import collections
import itertools
import random
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from protolens_jax.encoders.packing import PAD, lay_out
from protolens_jax.pretraining.reader_loss import ReaderBatch
from protolens_jax.reader.kinds import MOODS, Kind
from protolens_jax.reader.reader import CUTTER
from protolens_jax.reader.sentences import Part, Sentence
from protolens_jax.reader.tokens import WordTokenizer
from protolens_jax.text.ragged import round_up, runs, spread
from protolens_jax.text.words import Words

ROW_LENGTH = 64
"""A row of this many tokens holds several sentences. A longer sentence is left out."""
_SMOOTHING = 0.05
_JOINED = 0.2
"""For each written sentence, this many are made by joining short ones."""
_LONGEST_TO_JOIN = 7
"""In words."""
_JOINTS = (" and ", " and ", " and ", ", and ", ", ", ", ", " ", " - ", "; ", " & ")
_CONTRASTS = (" but ", " but ", " but ", ", but ", ", but ", ", though ", ", however ")
_WITHOUT_A_STOP = 0.25
"""This share of the sentences lose their last full stop, so that it tells nothing."""
_WORD_DROPOUT = 0.12


def _join(sentences: Sequence[Sentence], rng: random.Random) -> Sentence:
    parts = list(sentences[0].parts)
    for sentence in sentences[1:]:
        before = parts.pop()
        (after,) = sentence.parts
        may_contrast = before.kind != after.kind
        joint = rng.choice(_JOINTS + _CONTRASTS if may_contrast else _JOINTS)
        ending, _, opening = joint.partition(" ")
        parts.append(before._replace(text=before.text.rstrip(".!") + ending))
        parts.append(after._replace(text=opening + after.text))
    return Sentence(tuple(parts), sentences[0].source)


def join_short_sentences(written: Sequence[Sentence], rng: random.Random) -> list[Sentence]:
    """Make sentences of two or three opinions on one field, from which the reader learns where each one ends."""
    short = [
        sentence
        for sentence in written
        if len(sentence.parts) == 1
        and sentence.parts[0].kind in (*MOODS, Kind.REQUEST)
        and 2 <= len(sentence.text.split()) <= _LONGEST_TO_JOIN
    ]
    by_source = collections.defaultdict(list)
    for sentence in short:
        by_source[sentence.source].append(sentence)
    firsts = rng.choices(short, k=round(_JOINED * len(written))) if short else []
    return [_join([first, *rng.choices(by_source[first.source], k=rng.choice([1, 1, 1, 2]))], rng) for first in firsts]


def vary(sentence: Sentence, draw_name: Callable[[], str], rng: random.Random) -> Sentence:
    parts = [part._replace(text=part.text.replace("{name}", draw_name())) for part in sentence.parts]
    if rng.random() < _WITHOUT_A_STOP:
        parts[-1] = parts[-1]._replace(text=parts[-1].text.removesuffix("."))
    return sentence._replace(parts=tuple(parts))


def drop_words(sentence: Sentence, rng: random.Random) -> Sentence:
    """Leave out words at random, so that a sentence that comes many times is not learned by heart."""
    parts = []
    for part in sentence.parts:
        kept = [word for word in part.text.split() if rng.random() >= _WORD_DROPOUT]
        parts.append(part._replace(text=" ".join(kept) or part.text))
    return sentence._replace(parts=tuple(parts))


def target_of(part: Part) -> np.ndarray:
    """Take the teachers' blend, or else smooth the label towards the moods, which are what people disagree about."""
    target = np.zeros(len(Kind), np.float32)
    if part.moods:
        target[list(MOODS)] = part.moods
    else:
        target[list(MOODS)] = _SMOOTHING / len(MOODS)
        target[part.kind] += 1 - _SMOOTHING
    return target


def _part_of_each_word(sentences: Sequence[Sentence], words: Words) -> np.ndarray:
    """Number the parts of all sentences in order, and give each word that of its own."""
    part_starts = []
    for sentence, start in zip(sentences, words.text_starts.tolist(), strict=False):
        for part in sentence.parts:
            part_starts.append(start)
            start += len(part.text) + 1
    return np.searchsorted(part_starts, words.starts, "right") - 1


def _changes(part_of_word: np.ndarray, kinds: np.ndarray, words: Words) -> np.ndarray:
    """Mark the words at which the kind changes. It does not matter whether two parts of one kind are divided."""
    opens_a_part = np.diff(part_of_word, prepend=-1) > 0
    changes_kind = np.diff(kinds[part_of_word], prepend=-1) != 0
    changes = np.where(opens_a_part & ~changes_kind, PAD, changes_kind)
    changes[words.sentences[:-1]] = PAD
    return changes


def reader_batches(sentences: Sequence[Sentence], tokenizer: WordTokenizer, rows: int) -> Iterator[ReaderBatch]:
    """Pack sentences into rows, in about the order given. The last batch is padded."""
    words = CUTTER.words([sentence.text for sentence in sentences])
    kinds = np.array([part.kind for sentence in sentences for part in sentence.parts])
    part_of_word = _part_of_each_word(sentences, words)
    spellings = words.spelled(slice(None))
    tokens, word_sizes = tokenizer([spellings[first:stop] for first, stop in itertools.pairwise(words.texts.tolist())])

    # The first and last token of a sentence belong to no word.
    word_of_token = np.full(len(tokens.ids), PAD)
    token_starts = np.cumsum(tokens.sizes) - tokens.sizes
    inner = spread(token_starts + 1, tokens.sizes - 2)
    word_of_token[inner] = np.repeat(np.arange(len(spellings)), list(itertools.chain.from_iterable(word_sizes)))

    sizes = np.where(tokens.sizes <= ROW_LENGTH, tokens.sizes, 0)
    places, owners = runs(np.array(lay_out(sizes.tolist())), sizes)
    taken = spread(token_starts, sizes)

    def in_batches(values: np.ndarray, padding: int) -> np.ndarray:
        laid_out = np.full(round_up(places.max() + 1, rows * ROW_LENGTH), padding, np.int32)
        laid_out[places] = values
        return laid_out.reshape(-1, rows, ROW_LENGTH)

    def of_words(values: np.ndarray) -> np.ndarray:
        return in_batches(np.append(values, PAD)[word_of_token[taken]], PAD)

    ids = in_batches(tokens.ids[taken], 0)
    own_sentences = in_batches(owners, PAD)
    parts = of_words(part_of_word)
    changes = of_words(_changes(part_of_word, kinds, words))
    targets = np.array([target_of(part) for sentence in sentences for part in sentence.parts])
    is_mood_only = np.array([part.is_mood_only for sentence in sentences for part in sentence.parts])
    choices = np.isin(list(Kind), MOODS) | ~is_mood_only[:, None]
    for at, own_parts in enumerate(parts):
        yield ReaderBatch(ids[at], own_sentences[at], own_parts, changes[at], targets[own_parts], choices[own_parts])
