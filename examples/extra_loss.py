"""Add a term to the loss: here, one that keeps the spans of the paper's model narrow."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from protolens_jax import ProtoLensClassifier
from protolens_jax.functional import Batch, Output


def narrow_spans(params: dict[str, Any], output: Output, batch: Batch) -> jax.Array:
    """One value for each text. A single number, say from `params` alone, works too."""
    return 10.0 * output.mixture.widths.mean(axis=(1, 2))


def compare(texts: Sequence[str], labels: Sequence[str], settings: Mapping[str, Any]) -> list[float]:
    """The mean length of a span in characters, without the term and with it."""
    lengths, settings = [], {"model.ramp": 0.5, **settings}  # The paper's ramp alone would cover a short text.
    for term in (None, narrow_spans):
        model = ProtoLensClassifier(recipe="paper", learning_rate=0.01, epochs=4, extra_loss=term, settings=settings)
        explanations = model.fit(texts, labels).explain(texts)
        lengths.append(float(np.mean([len(item.spans[0].text) for e in explanations for item in e.evidence])))
    return lengths


if __name__ == "__main__":
    moods = {"good": "was a real delight", "bad": "was a dreadful mess"}
    rows = [
        (f"On day {day} the {thing} {phrase}, as we told the staff.", label)
        for day in range(30)
        for thing in ("room", "meal")
        for label, phrase in moods.items()
    ]
    print(compare([text for text, _ in rows], [label for _, label in rows], {}))
