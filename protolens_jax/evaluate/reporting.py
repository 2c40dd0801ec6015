"""Review a model on scored, labelled texts: choose which to explain, and gather what a report shows."""

import collections
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.data.masking import find_all_details, mask
from protolens_jax.data.splits import Examples
from protolens_jax.inference.predictors import explainer_of
from protolens_jax.report.html import PageSource, report, source_of
from protolens_jax.runtime.display import Case
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.predictor import Predictor
from protolens_jax.runtime.records import PAIRS_SHOWN, Confusion
from protolens_jax.runtime.targets import Rating

_CASES = 80
"""A report explains this many texts, which keeps the page small."""
_MISTAKES = 30
"""Up to this many of them are mistakes."""
_FOR_EACH_PAIR = 3
"""Each pair of classes that is often confused gets this many of those."""


class ScoredExamples(NamedTuple):
    """Labelled `examples` with the model's `logits` for them, from which a report is made."""

    predictor: Predictor
    examples: Examples
    logits: np.ndarray

    @property
    def model(self) -> Model:
        return self.predictor.model

    def confusions(self) -> list[Confusion]:
        if self.model.targets.several or isinstance(self.model.targets, Rating):  # Nothing is a rival.
            return []
        predicted = self.model.targets.decide(self.logits)
        return commonest_confusions(predicted, self.examples.labels, self.model.classes, self.examples.rows())

    def cases(self, *, masked: bool = False) -> list[Case]:
        """A random sample in which mistakes have a fixed share, and the commonest confusions come first in that.

        A page that goes with the model is `masked`. It shows each text masked, with the figures of the
        original, and shows none with a removed phrase.
        """
        examples, model = self.examples, self.model
        order = np.random.default_rng(0).permutation(len(examples))
        wrong = ~self.model.targets.correct(self.logits, examples.labels)[order]
        common = (place for pair in self.confusions() for place in pair.places[:_FOR_EACH_PAIR])
        mistakes = list(dict.fromkeys(itertools.chain(common, order[wrong].tolist())))[:_MISTAKES]
        chosen = sorted([*order[~wrong][: _CASES - len(mistakes)].tolist(), *mistakes])
        removed = model.provenance.removed
        if masked and removed:
            holds_a_removed_phrase = removed.within(mask(examples.texts[at]) for at in chosen)
            chosen = list(itertools.compress(chosen, ~holds_a_removed_phrase))
        truths = model.targets.named(examples.labels[chosen], model.classes)
        rows = examples.rows()[chosen].tolist()
        texts = [examples.texts[at] for at in chosen]
        explanations = explainer_of(self.predictor)(texts, key_words=True, rivals=truths)
        if masked:
            explanations = [one.masked(own) for one, own in zip(explanations, find_all_details(texts), strict=True)]
        return [Case(*parts, masked=masked) for parts in zip(explanations, truths, rows, strict=True)]

    def page(
        self,
        source: PageSource,
        cases: Sequence[Case],
        metrics: Mapping[str, Mapping[str, Any]],
        history: Sequence[Mapping[str, float]] = (),
    ) -> str:
        prototypes = self.model.public_prototypes()
        confusions = self.confusions()
        return report(prototypes, source, cases=cases, metrics=metrics, confusions=confusions, history=history)


def own_page(model: Model, name: object) -> str:
    """The report of a model with no rows at hand: its prototypes, its edits and its recorded scores."""
    scores = model.provenance.scores
    return report(model.public_prototypes(), source_of(model, name), metrics={"held out": scores} if scores else None)


def commonest_confusions(
    predicted: np.ndarray, labels: np.ndarray, classes: np.ndarray, rows: np.ndarray
) -> list[Confusion]:
    """The pairs of classes with the most mistakes, most first."""
    names = classes.tolist()
    pairs = collections.defaultdict(list)
    for place in np.flatnonzero(predicted != labels).tolist():
        pairs[labels[place], predicted[place]].append(place)
    commonest = sorted(pairs, key=lambda pair: (-len(pairs[pair]), pair))
    confusions = []
    for truth, mistake in commonest[:PAIRS_SHOWN]:
        places = pairs[truth, mistake]
        confusions.append(Confusion(names[truth], names[mistake], places, rows[places].tolist()))
    return confusions
