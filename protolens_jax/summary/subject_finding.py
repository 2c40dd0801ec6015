"""Find the subjects of a sample of clauses, and write them as a table."""

import collections
from collections.abc import Sequence

import numpy as np

from protolens_jax.summary.clauses import NONE, Clauses, clause_vectors
from protolens_jax.summary.grouping import (
    MOST_LINKED,
    centres_of,
    find_nearest,
    link_by_mean,
    link_by_variance,
    members_of,
    one_of_each,
)
from protolens_jax.summary.masked import MaskedTexts
from protolens_jax.summary.subjects import Subject, Subjects
from protolens_jax.summary.word_counts import WordCounts

_MOST_CLAUSES = 30_000
"""More clauses than this would change no subject's words."""
_MOST_SUBJECTS = 42
"""Ward's method makes this many groups. About thirty of them end as subjects."""
_FREE_DISTANCE = 1.15
"""Among few clauses, groups are joined up to this distance of Ward's."""
_SAME_SUBJECT = 0.85
"""Ward's method divides a large subject. Groups whose centres have this cosine are joined again."""
_LEAST_COSINE = 0.3
"""A clause is in a group if it has this cosine with its centre."""
_EXAMPLES = 15
_CANDIDATES = 400
"""Examples are chosen among this many clauses of a subject."""
_LONGEST_EXAMPLE = 16
"""In words."""


def _group(vectors: np.ndarray, strings: Sequence[str]) -> list[np.ndarray]:
    """Give the members of each group, the largest first."""
    linked = vectors[one_of_each(strings)[:MOST_LINKED]]
    groups = link_by_variance(linked, _MOST_SUBJECTS, _FREE_DISTANCE)
    groups = link_by_mean(centres_of(linked, members_of(groups)), _SAME_SUBJECT)[groups]
    members = members_of(groups)
    centres = centres_of(linked, members)
    for _ in range(3):
        nearest, cosines = find_nearest(vectors, centres)
        members = members_of(np.where(cosines >= _LEAST_COSINE, nearest, NONE))
        centres = centres_of(vectors, members)
    return sorted(members, key=len, reverse=True)


def _join_namesakes(groups: Sequence[np.ndarray], counts: WordCounts) -> list[np.ndarray]:
    """Join groups that have the same main word, such as a slow waiter and a kind one."""
    by_word = collections.defaultdict(list)
    for members in groups:
        word = counts.main_word(members)
        if word is not None:
            by_word[word].append(members)
    return [np.concatenate(namesakes) for namesakes in by_word.values()]


def _can_be_an_example(line: str) -> bool:
    """An example is short, and must come back whole from a table: with no separator, mask or markup in it."""
    is_short = len(line.split()) <= _LONGEST_EXAMPLE
    is_plain = line[:1].isalnum() and line.isprintable() and set(line).isdisjoint("|[<&")
    return is_short and is_plain


def _choose_examples(vectors: np.ndarray, shown: Sequence[str]) -> list[str]:
    """Choose short clauses so that each of the others has one near it."""
    lines = [" ".join(clause.split()) for clause in shown]
    fit = [place for place, line in enumerate(lines) if _can_be_an_example(line)]
    cosines = vectors[fit] @ vectors.T
    nearness = np.zeros(len(vectors), np.float32)
    examples = []
    for _ in range(min(_EXAMPLES, len(fit))):
        best = np.maximum(cosines, nearness).sum(axis=1).argmax()
        nearness = np.maximum(nearness, cosines[best])
        examples.append(lines[fit[best]])
    return examples


def find_subjects(clauses: Clauses, masked_texts: MaskedTexts) -> Subjects:
    """Group the clauses that name something. A group that two texts have is a subject."""
    names_a_thing = np.flatnonzero(clauses.is_particular & (clauses.antecedents == NONE))
    chosen = np.random.default_rng(0).permutation(names_a_thing)[:_MOST_CLAUSES]
    rows = clauses.labelled.texts[chosen]
    masked = masked_texts.parts(rows.tolist(), *clauses.labelled.offsets[chosen].T.tolist())
    vectors = clause_vectors(clauses.topics.take(chosen))
    counts = WordCounts(clauses, chosen, masked)

    groups = _join_namesakes(_group(vectors, masked), counts)
    groups = [members for members in groups if len(np.unique(rows[members])) > 1]

    scattered = counts.scattered_words(groups)
    subjects = {word: Subject([word], []) for word in scattered}
    for members in groups:
        telling = counts.telling_words(members)
        some = np.sort(members)[:_CANDIDATES]
        examples = _choose_examples(vectors[some], [masked[at] for at in some])
        words = counts.own_words(members)
        if telling and telling[0] in scattered:
            subjects[telling[0]].examples.extend(examples)
        elif telling and (words or examples):
            name = counts.name([word for word in telling if word not in scattered])
            subjects.setdefault(name, Subject(words, examples))
    return Subjects(subjects)
