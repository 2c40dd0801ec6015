"""Figures that say whether a model's explanations are exact, short and faithful, for a run's `metrics.json`."""

from typing import Any

import numpy as np

from protolens_jax.data.splits import Examples, stratified_sample
from protolens_jax.evaluate.faithfulness import faithfulness
from protolens_jax.predicting import explainer_of
from protolens_jax.runtime.explain.summary import listed
from protolens_jax.runtime.predictor import Predictor

_TEXTS = 100


def explanation_measures(predictor: Predictor, test: Examples) -> dict[str, Any]:
    """On a stratified sample of `test`: `faithfulness`, and three figures on the reasons themselves."""
    some = stratified_sample(test, _TEXTS, 0)
    explanations = list(explainer_of(predictor)(some.texts))
    errors = [
        abs(e.baseline[name] + sum(reason.contributions[name] for reason in e.reasons) - e.logits[name])
        for e in explanations
        for name in e._leading_classes()
    ]
    rows = [listed(view) for explanation in explanations for view in explanation.views]
    cosines = [reason.similarity for reasons in rows for reason in reasons]
    return faithfulness(predictor, some.texts, some.labels, top=None) | {
        "sum_error": max(errors),
        "reasons_listed": float(np.mean([len(reasons) for reasons in rows])),
        "reason_similarity": float(np.mean(cosines)) if cosines else None,
    }
