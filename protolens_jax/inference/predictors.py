"""Choose what predicts with a model: the runtime where it can, and otherwise JAX, which only then is imported."""

import dataclasses
from typing import Any

from protolens_jax.encoders.precision import needs_jax
from protolens_jax.runtime.cascade import cascade, cascade_stages
from protolens_jax.runtime.explainer import Explainer
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.predictor import Predictor, TransformerPredictor, numpy_predictor
from protolens_jax.runtime.pretrained import Pretrained


def _predictor_of_stage(stage: Model, *, cached: bool, progress: bool) -> Predictor:
    in_numpy = stage.has_default_network and not stage.extensions.changes_the_network
    in_numpy &= stage.encoder is None or isinstance(stage.encoder, Pretrained)
    if in_numpy and (stage.encoder is None or not (cached or needs_jax(stage.encoder))):
        return numpy_predictor(stage)
    from protolens_jax.encoders.building import encoder_of
    from protolens_jax.inference.networks import NetworkPredictor

    encoder: Any = encoder_of(stage)
    if cached:
        encoder = encoder.cached(stage.settings["encoder.cache_dir"], progress=progress)
    return TransformerPredictor(stage, encoder.encode) if in_numpy else NetworkPredictor(stage, encoder)


def predictor_of(model: Model, *, cached: bool = False, progress: bool = False) -> Predictor:
    """Make a model's predictor.

    With `cached`, it reads through the embedding cache, as training does. That suits texts that are scored twice.
    """
    stages = cascade_stages(model, close_calls=not cached)
    return cascade(model, [_predictor_of_stage(stage, cached=cached, progress=progress) for stage in stages])


def as_validated(model: Model) -> Model:
    """Give the model as it was before it learned its held-out rows, so that those rows can judge it."""
    leaning = model.provenance.validated
    if leaning is None or model.encoder is None:
        return model
    earlier = dataclasses.replace(model, params=model.params | {"leaning": leaning}, student=None)
    vectors = predictor_of(earlier, cached=True).embed([prototype.phrase for prototype in model.prototypes])
    vectors = model.space.as_prototypes(
        vectors, model.owners, model.typed, model.params, one_label_each=model.targets.several
    )
    return dataclasses.replace(model, params=earlier.params | {"prototypes": vectors})


def _html(explanation: Any) -> str:
    from protolens_jax.report.html import explanation_fragment

    return explanation_fragment(explanation)


def explainer_of(predictor: Predictor) -> Explainer:
    return Explainer(predictor, _html)
