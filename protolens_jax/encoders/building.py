"""From settings and a pretrained transformer to the encoder that training or prediction uses."""

from collections.abc import Sequence

import jax
import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.splits import sample_texts
from protolens_jax.encoders.base import Encoder
from protolens_jax.encoders.precision import lacks_bfloat16
from protolens_jax.encoders.spans import ContextualEncoder, LiteralEncoder
from protolens_jax.encoders.streaming import StreamingEncoder
from protolens_jax.encoders.vectors import StudentEncoder, VectorEncoder
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.score import normalised

_PROBED_WINDOWS = 96
"""int8 is compared with float32 on this many windows."""
_FEWEST_PROBED = 8
"""Fewer windows cannot show that int8 is harmless."""
_UNHARMED = 0.98
"""It is harmless if the two embeddings have this mean cosine."""


def streams(config: Config, source: VectorEncoder, texts: Sequence[str]) -> bool:
    """Whether the transformer is to run inside each step."""
    if config.model.span_embedding == "contextual":
        return False
    if config.encoder.fine_tune or config.model.span_embedding == "literal" or config.encoder.mode != "auto":
        return config.encoder.mode != "cached"
    size = np.mean(list(map(len, source.offsets(sample_texts(texts))))) * len(texts) * source.dim * 2
    return jax.process_count() > 1 or bool(size > config.encoder.max_cache_gb * 1e9)


def agreement(pretrained: Pretrained, strings: Sequence[str]) -> float:
    """The mean cosine of centred embeddings with those in float32."""
    ours, precise = pretrained.encode(strings), pretrained.precise.encode(strings)
    ours, precise = (normalised(x - precise.mean(axis=0)) for x in (ours, precise))
    return float((ours * precise).sum(axis=1).mean())


def with_safe_dtype(config: Config, source: VectorEncoder, texts: Sequence[str]) -> tuple[Pretrained, list[str]]:
    """The transformer in the precision that the model will record, and any notice. int8 must first prove harmless."""
    pretrained, asked = source.pretrained, config.encoder.dtype
    if asked == "bfloat16" and lacks_bfloat16():
        return pretrained.precise, ["This GPU has no bfloat16, so it runs in float32."]
    if pretrained.dtype != "int8":
        return pretrained, []
    windows = source.cutter.cut(list(sample_texts(texts)))
    firsts = np.array(source.cutter.strings(windows), object)[np.unique(windows.edges)[:-1]]
    strings = list(dict.fromkeys(firsts))[:_PROBED_WINDOWS]
    few = len(strings) < _FEWEST_PROBED
    # A step has no int8, and a tree's leaves do not show which calls are close.
    if asked == "auto" and (few or streams(config, source, texts) or config.model.head == "tree"):
        return pretrained.precise, []
    if not few and (cosine := agreement(pretrained, strings)) < _UNHARMED:
        notice = f"int8 damages {config.encoder.name} (cosine {cosine:.2f}), so it runs in float32."
        return pretrained.precise, [notice] * (asked != "auto")
    return pretrained, []


def in_form(source: VectorEncoder, span_embedding: str) -> Encoder:
    """The encoder for one of the forms of Eq 1."""
    if span_embedding == "literal":
        return LiteralEncoder(source.cutter, source)
    return ContextualEncoder(source.cutter, source) if span_embedding == "contextual" else source


def training_encoder(config: Config, source: VectorEncoder, texts: Sequence[str], *, progress: bool) -> Encoder:
    if config.model.span_embedding == "mean" and streams(config, source, texts):
        cached = source.cached(config.encoder.cache_dir, progress=progress)
        return StreamingEncoder(source.cutter, cached, config.encoder.fine_tune, config.encoder.rematerialise)
    return in_form(source, config.model.span_embedding).cached(config.encoder.cache_dir, progress=progress)


def encoder_of(model: Model) -> Encoder:
    """Give a finished model's encoder. If the model has both a student and a transformer, it is the transformer."""
    if isinstance(model.encoder, Pretrained):
        return in_form(VectorEncoder(model.cutter, model.encoder), model.settings["model.span_embedding"])
    return model.encoder if model.student is None else model.encoder or StudentEncoder(model.cutter, model.student)
