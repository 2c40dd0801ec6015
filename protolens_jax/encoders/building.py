"""From settings and a pretrained transformer to the encoder that training or prediction uses."""

from collections.abc import Sequence

import jax
import numpy as np

from protolens_jax.config.config import Config
from protolens_jax.data.splits import sample_texts
from protolens_jax.encoders.base import Encoder
from protolens_jax.encoders.contextual import ContextualEncoder
from protolens_jax.encoders.literal import LiteralEncoder
from protolens_jax.encoders.precision import lacks_bfloat16
from protolens_jax.encoders.streaming import StreamingEncoder
from protolens_jax.encoders.student import StudentEncoder
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.pretrained import Pretrained

_LARGEST_CACHE = 20e9
"""Unless `encoder.mode` says otherwise, embeddings that would take more bytes than this are not kept on disk."""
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
    windows_per_text = np.mean([len(offsets) for offsets in source.offsets(sample_texts(texts))])
    cache_bytes = windows_per_text * len(texts) * source.dim * np.dtype(np.float16).itemsize
    return jax.process_count() > 1 or bool(cache_bytes > _LARGEST_CACHE)


def agreement(pretrained: Pretrained, strings: Sequence[str]) -> float:
    """The mean cosine of centred embeddings with those in float32."""
    precise = pretrained.precise.encode(strings)
    centre = precise.mean(axis=0)
    cosines = (normalised(pretrained.encode(strings) - centre) * normalised(precise - centre)).sum(axis=1)
    return float(cosines.mean())


def choose_safe_dtype(config: Config, source: VectorEncoder, texts: Sequence[str]) -> tuple[Pretrained, list[str]]:
    """The transformer in the precision that the model will record, and any notice. int8 must first prove harmless."""
    pretrained = source.pretrained
    asked = config.encoder.dtype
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
    cosine = 1.0 if few else agreement(pretrained, strings)
    if cosine >= _UNHARMED:
        return pretrained, []
    if asked == "auto":
        return pretrained.precise, []
    return pretrained.precise, [f"int8 damages {config.encoder.name} (cosine {cosine:.2f}), so it runs in float32."]


def encoder_for_spans(source: VectorEncoder, span_embedding: str) -> Encoder:
    """The encoder for one of the forms of Eq 1."""
    if span_embedding == "literal":
        return LiteralEncoder(source.cutter, source)
    return ContextualEncoder(source.cutter, source) if span_embedding == "contextual" else source


def training_encoder(config: Config, source: VectorEncoder, texts: Sequence[str], *, progress: bool) -> Encoder:
    if config.model.span_embedding == "mean" and streams(config, source, texts):
        cached = source.cached(config.encoder.cache_dir, progress=progress)
        return StreamingEncoder(source.cutter, cached, config.encoder.fine_tune)
    return encoder_for_spans(source, config.model.span_embedding).cached(config.encoder.cache_dir, progress=progress)


def encoder_of(model: Model) -> Encoder:
    """Give a finished model's encoder. If the model has both a student and a transformer, it is the transformer."""
    if isinstance(model.encoder, Pretrained):
        return encoder_for_spans(VectorEncoder(model.cutter, model.encoder), model.settings["model.span_embedding"])
    if model.encoder is None and model.student is not None:
        return StudentEncoder(model.cutter, model.student)
    encoder: Encoder = model.encoder
    return encoder
