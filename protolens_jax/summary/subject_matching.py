"""Say which subjects of a table each clause has: those whose words it uses, or else that of its nearest example."""

import numpy as np

from protolens_jax.summary.clauses import NONE, ClauseReader, Clauses, Word, clause_vectors
from protolens_jax.summary.grouping import find_nearest
from protolens_jax.summary.subjects import Subjects
from protolens_jax.summary.terms import TermFinder
from protolens_jax.text.ragged import lengths
from protolens_jax.topics.heads import Role

_NEAR_AN_EXAMPLE = 0.54
"""A clause with no listed word needs this cosine with an example."""
_NEAR_FOR_A_VERDICT = 0.68
"""One that seems to be about nothing in particular needs this."""
_SURELY_AN_IDIOM = 0.9
"""A listed word counts unless it is this likely to lack its meaning, as "order" does in "in order to"."""
_SURELY_AN_ASIDE = 0.7
"""One that is this likely to say only which or where gives way to any other."""


class SubjectMatcher:
    def __init__(self, subjects: Subjects, reader: ClauseReader) -> None:
        self._terms = TermFinder(subjects.terms, reader.likeness)
        examples = [example for own in subjects.examples.values() for example in own]
        self._owners = np.repeat(np.arange(len(subjects.names)), lengths(list(subjects.examples.values())))
        self._examples = clause_vectors(reader.topics(examples))

    def _named_by(self, words: list[Word]) -> set[int]:
        main = set()
        asides = set()
        for subject, first, stop in self._terms.find([word.spelling for word in words]):
            roles = words[first].roles if stop - first == 1 else (0.0,) * len(Role)
            if roles[Role.ASIDE] >= _SURELY_AN_ASIDE:
                asides.add(subject)
            elif roles[Role.IDIOM] < _SURELY_AN_IDIOM:
                main.add(subject)
        return main or asides

    def match(self, clauses: Clauses) -> list[set[int]]:
        """Give the numbers of each clause's subjects. An opinion of something named before has its subjects too."""
        nearest, cosines = find_nearest(clause_vectors(clauses.topics), self._examples)
        is_near = cosines >= np.where(clauses.is_particular, _NEAR_AN_EXAMPLE, _NEAR_FOR_A_VERDICT)
        found: list[set[int]] = []
        for clause, antecedent in enumerate(clauses.antecedents.tolist()):
            subjects = self._named_by(clauses.words(clause))
            if antecedent != NONE:
                subjects |= found[antecedent]
            elif not subjects and is_near[clause]:
                subjects = {int(self._owners[nearest[clause]])}
            found.append(subjects)
        return found
