"""Review a model on scored, labelled texts: choose which to explain, and gather what a report shows."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.data.splits import Examples
from protolens_jax.explain.confusions import Confusion, commonest_confusions
from protolens_jax.explain.explaining import explain, prototypes_of
from protolens_jax.explain.html import Source, report
from protolens_jax.explain.summary import Case
from protolens_jax.trained import TrainedModel

_CASES, _MISTAKES, _FOR_EACH_PAIR = 80, 30, 3


class Review(NamedTuple):
    """`logits` are the model's for `examples`."""

    model: TrainedModel
    examples: Examples
    logits: np.ndarray

    def confusions(self) -> list[Confusion]:
        return commonest_confusions(self.logits, self.examples.labels, self.model.classes, self.examples.rows())

    def cases(self) -> list[Case]:
        """A random sample in which mistakes have a fixed share, and the commonest confusions come first in that."""
        examples, classes = self.examples, self.model.classes.tolist()
        order = np.random.default_rng(0).permutation(len(examples))
        wrong = (self.logits.argmax(axis=1) != examples.labels)[order]
        common = (place for pair in self.confusions() for place in pair.places[:_FOR_EACH_PAIR])
        mistakes = list(dict.fromkeys(itertools.chain(common, order[wrong].tolist())))[:_MISTAKES]
        chosen = sorted([*order[~wrong][: _CASES - len(mistakes)].tolist(), *mistakes])
        truths, rows = [classes[label] for label in examples.labels[chosen]], examples.rows()[chosen].tolist()
        explanations = explain(self.model, [examples.texts[at] for at in chosen], key_words=True, rivals=truths)
        return [Case(*parts) for parts in zip(explanations, truths, rows, strict=True)]

    def page(
        self,
        source: Source,
        cases: Sequence[Case],
        metrics: Mapping[str, Mapping[str, Any]],
        history: Sequence[Mapping[str, float]] = (),
    ) -> str:
        prototypes, confusions = prototypes_of(self.model), self.confusions()
        return report(prototypes, source, cases=cases, metrics=metrics, confusions=confusions, history=history)


def source_of(model: TrainedModel, name: object, data: object = "", rows: int = 0) -> Source:
    """How a page names `model`, which is saved as `name`, and the `rows` of `data` that its texts are from."""
    encoder = model.config.encoder
    return Source(str(name), "the light encoder" if encoder.kind == "light" else encoder.name, str(data), rows)
