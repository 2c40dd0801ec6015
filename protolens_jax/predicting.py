"""Choose what predicts with a model: the runtime where it can, and otherwise JAX, which only then is imported."""

import dataclasses
from typing import Any

import numpy as np

from protolens_jax.encoders.precision import needs_jax
from protolens_jax.runtime.explain.explanations import Explainer
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.predictor import Predictor, TransformerPredictor
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.routing import in_numpy, routed


def predictor_of(model: Model, *, cached: bool = False, progress: bool = False) -> Predictor:
    """`cached` is for texts that are scored more than once. It reads as training does, and no text twice."""

    def reading(one: Model) -> Predictor:
        runnable = one.settings["model.score"] == "nearest" and not one.extensions.changes_the_network
        runnable &= one.encoder is None or isinstance(one.encoder, Pretrained)
        if runnable and (one.encoder is None or not (cached or needs_jax(one.encoder))):
            return in_numpy(one)
        from protolens_jax.encoders.building import encoder_of
        from protolens_jax.scoring import NetworkPredictor

        encoder: Any = encoder_of(one)
        encoder = encoder.cached(one.settings["encoder.cache_dir"], progress=progress) if cached else encoder
        return TransformerPredictor(one, encoder.encode) if runnable else NetworkPredictor(one, encoder)

    return routed(model, reading, close_calls=not cached)


def as_validated(model: Model) -> Model:
    """The model with the leaning that it had before it learned from its held-out rows, so that they can judge it."""
    if (leaning := model.provenance.validated) is None or model.encoder is None:
        return model
    earlier = dataclasses.replace(model, params=model.params | {"leaning": leaning}, student=None)
    vectors = predictor_of(earlier, cached=True).embed([prototype.phrase for prototype in model.prototypes])
    if model.params["constants"]["mentions_apart"]:  # These prototypes are not their phrases' own vectors.
        vectors = np.where((model.typed | model.targets.several)[:, None], model.params["prototypes"], vectors)
    return dataclasses.replace(model, params=earlier.params | {"prototypes": vectors})


def _html(explanation: Any) -> str:
    from protolens_jax.report.html import explanation_fragment

    return explanation_fragment(explanation)


def explainer_of(predictor: Predictor) -> Explainer:
    return Explainer(predictor, _html)
