"""Sample the phrases from which the paper's recipe takes its candidates. Those that read best are preferred."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from protolens_jax.config.config import Config
from protolens_jax.data.masking import find_details
from protolens_jax.data.rare_words import RareWords
from protolens_jax.text.cutter import Cutter
from protolens_jax.text.details import masked
from protolens_jax.training.candidates import MOST_CANDIDATES, Candidates, phrase_key
from protolens_jax.training.task import Task

_PHRASES_PER_TEXT = 32
"""A text gives at most this many phrases, so that a few long ones do not supply them all."""
_LONGEST_SENTENCE = 400
"""A sentence with more characters is too long to read as a prototype."""
_ENOUGH_PER_PROTOTYPE = 25
"""Phrases of a worse grade are taken only until there are this many for each prototype."""
_FEWEST_PER_PROTOTYPE = 10
"""Those with a mask or a rare word are taken only until there are this many."""
_MASKED_GRADE = 3
"""The grade of a phrase with a personal detail."""
_RARE_GRADE = 4
"""The grade of a phrase with a rare word."""
_BROKEN = re.compile(r"^[\W_]|[.!?\n]\s*\w|\s\s\s")


def _grade_phrases(
    text: str, windows: np.ndarray, cutter: Cutter, config: Config, rare_words: RareWords, rng: np.random.Generator
) -> Iterator[tuple[int, str]]:
    """Some of a text's phrases, graded 0 for a whole sentence, 1 for a part of one and 2 for the rest.

    Below those come phrases with a personal detail, which is masked, and then phrases with a word of few texts.
    """
    by_sentence = config.align.candidates == "sentences"
    sentences = set(cutter.sentence_spans(text)) if by_sentence or config.windows.within_sentences else set()
    short = sorted(span for span in sentences if span[1] - span[0] <= _LONGEST_SENTENCE)
    spans = short if by_sentence and short else windows.tolist()
    blanked = cutter.without_markup(text)
    details = find_details(text)
    blanks = [detail._replace(kind="") for detail in details]
    for index in rng.permutation(len(spans))[:_PHRASES_PER_TEXT]:
        start, end = spans[index]
        phrase = masked(text, details, start, end)
        is_a_sentence = (start, end) in sentences and blanked[start:end].count(" ") >= 2
        if rare_words.are_in(masked(blanked, blanks, start, end)):
            yield _RARE_GRADE, phrase
        elif phrase != text[start:end]:
            yield _MASKED_GRADE, phrase
        elif _BROKEN.search(blanked[start:end]):
            yield 2, phrase
        else:
            yield (0 if is_a_sentence else 1), phrase


def _phrases_by_grade(
    task: Task, texts: Sequence[str], quota: int, seen: set[str], rng: np.random.Generator
) -> list[list[str]]:
    """Take phrases from the texts until one good grade fills the `quota`. Their keys are added to those `seen`."""
    cutter = task.cutter
    by_grade: list[list[str]] = [[] for _ in range(_RARE_GRADE + 1)]
    for text, windows in zip(texts, task.encoder.offsets(texts), strict=True):
        for grade, phrase in _grade_phrases(text, windows, cutter, task.config, task.rare_words, rng):
            key = phrase_key(phrase, cutter)
            if key not in seen:
                seen.add(key)
                by_grade[grade].append(phrase)
        sizes = [len(phrases) for phrases in by_grade]
        if max(sizes[:_MASKED_GRADE]) >= quota or sum(sizes) >= 4 * quota:
            break
    return by_grade


def sample_phrases(task: Task, n_prototypes: int) -> Candidates:
    """Take distinct phrases from each class: the most readable grade of which there are enough."""
    train = task.train
    rng = np.random.default_rng(task.config.train.seed)
    classes = train.classes()
    quota = max(MOST_CANDIDATES // len(classes), 1)
    per_class = math.ceil(n_prototypes / len(classes))
    enough = min(quota, _ENOUGH_PER_PROTOTYPE * per_class)
    fewest = min(quota, _FEWEST_PER_PROTOTYPE * per_class)

    seen: set[str] = set()
    phrases: list[str] = []
    labels: list[int] = []
    sizes = [len(train.having(label)) for label in classes]
    for label in classes[np.argsort(sizes, kind="stable")]:  # A rare class has first claim on a shared phrase.
        if task.targets.several:  # A text does not say which of its labels a phrase is about, so each may have it.
            seen = set()
        texts = train.take(rng.permutation(train.having(label))).texts
        kept: list[str] = []
        for grade, graded in enumerate(_phrases_by_grade(task, texts, quota, seen, rng)):
            if len(kept) < (enough if grade < _MASKED_GRADE else fewest):
                kept += graded[: quota - len(kept)]
        phrases += kept
        labels += [label] * len(kept)
    return Candidates(phrases, np.array(labels, np.int64))
