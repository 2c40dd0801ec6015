"""Add a term to the loss: here, one that keeps the spans of the paper's model short."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from protolens_jax import ProtoLensClassifier
from protolens_jax.functional import Batch, Output


def short_spans(params: dict[str, Any], output: Output, batch: Batch) -> jax.Array:
    """One value for each text. A single number, say from `params` alone, works too.

    A span is the windows under a mixture's components. It is short if they are narrow, and one has all the weight.
    """
    widths = output.mixture.widths.mean(axis=(1, 2))
    weight_beyond_the_first = output.mixture.weights[:, 1:].sum(axis=1).mean(axis=1)
    return widths + weight_beyond_the_first


def compare(texts: Sequence[str], labels: Sequence[str], settings: Mapping[str, Any]) -> list[float]:
    """The share of a text that a prototype's spans cover, on average, without the term and with it."""
    settings = {
        "model.ramp": 0.5,  # The paper's ramp alone would cover a short text.
        "train.batch_size": 8,  # The epoch that predicts best is kept, so the first needs enough steps for the term.
        **settings,
    }
    shares = []
    for term in (None, short_spans):
        model = ProtoLensClassifier(recipe="paper", learning_rate=0.01, epochs=4, extra_loss=term, settings=settings)
        covered = []
        for explanation in model.fit(texts, labels).explain(texts):
            for evidence in explanation.evidence:
                covered.append(sum(len(span.text) for span in evidence.spans) / len(explanation.text))
        shares.append(float(np.mean(covered)))
    return shares


if __name__ == "__main__":
    moods = {"good": "was a real delight", "bad": "was a dreadful mess"}
    rows = [
        (f"On day {day} of our trip the {thing} {phrase}, as we told the staff before we left for the station.", label)
        for day in range(60)
        for thing in ("room", "meal")
        for label, phrase in moods.items()
    ]
    plain, short = compare([text for text, _ in rows], [label for _, label in rows], {})
    print(f"A prototype's spans cover {plain:.0%} of a text without the term, and {short:.0%} with it.")
