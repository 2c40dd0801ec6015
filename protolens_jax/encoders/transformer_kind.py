"""The default kind: a pretrained transformer, whose embeddings are cached or made inside each step."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from protolens_jax.config import Config
from protolens_jax.config.sections import ENGLISH, MULTILINGUAL
from protolens_jax.data.splits import sample_texts
from protolens_jax.encoders.base import WEIGHTS, BaseEncoder, Cost, EncoderKind, Read
from protolens_jax.encoders.contextual import ContextualEncoder
from protolens_jax.encoders.families.registry import described_architecture
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.encoders.language import MANY_FOREIGN, foreign_share, unread_share
from protolens_jax.encoders.literal import LiteralEncoder
from protolens_jax.encoders.precision import fastest_dtype, has_vnni, lacks_bfloat16
from protolens_jax.encoders.pretrained import Pretrained
from protolens_jax.encoders.reading import keys_of
from protolens_jax.encoders.streaming import StreamingEncoder
from protolens_jax.encoders.vectors import TOKENIZER, VectorEncoder
from protolens_jax.serialise import read_tensors
from protolens_jax.text.windows import Cutter

# Fitted to runs on two CPU cores: the share of peak speed that each kind of work reaches, and the cost of a step.
ENCODING_EFFICIENCY, _EIGHT_BIT_EFFICIENCY, _STREAMING_EFFICIENCY = 0.7, 1.4, 0.4
_FLOPS_PER_WINDOW_STEP = 1.2e7
_USUAL_PROTOTYPES = 40
_MUCH_UNREAD = 0.2
_PROBED_WINDOWS, _FEWEST_PROBED, _UNHARMED = 96, 8, 0.98


class TransformerKind(EncoderKind):
    cheaper = "--config.encoder.kind=light, "

    @functools.cached_property
    def pretrained(self) -> Pretrained:
        if isinstance(earlier := getattr(self.earlier, "source", self.earlier), VectorEncoder):
            return earlier.pretrained
        return load_pretrained(self.config.encoder.name, dtype=self.config.encoder.dtype)

    def through_cache(self, config: Config) -> VectorEncoder:
        return VectorEncoder(self.pretrained, config.windows).cached(config, progress=self.progress)

    def fingerprint(self) -> str:
        return self.pretrained.weights_digest

    def settled(self, config: Config, texts: Sequence[str]) -> tuple[Config, list[str]]:
        """The precision that the model will record. int8 must first show that it does this encoder no harm."""
        pretrained, asked, notices = self.pretrained, config.encoder.dtype, []
        if pretrained.dtype == "int8" and self.earlier is None:
            groups = Cutter(config.windows).strings(sample_texts(texts))
            strings = list(dict.fromkeys(group[0] for group in groups if group))[:_PROBED_WINDOWS]
            # A step has no int8, and a tree's leaves do not show which calls are close.
            if asked == "auto" and (
                len(strings) < _FEWEST_PROBED or self._streams(config, texts) or config.model.head == "tree"
            ):
                self.pretrained = pretrained.precise
            elif len(strings) >= _FEWEST_PROBED and (cosine := pretrained.agreement(strings)) < _UNHARMED:
                self.pretrained = pretrained.precise
                notices = [f"int8 damages {config.encoder.name} (cosine {cosine:.2f}), so it runs in float32."]
        if asked == "bfloat16" and lacks_bfloat16():
            self.pretrained, notices = pretrained.precise, ["This GPU has no bfloat16, so it runs in float32."]
        return config.updated({"encoder.dtype": self.pretrained.dtype}), notices * (asked != "auto")

    def notices(self, texts: Sequence[str]) -> list[str]:
        name, share = self.config.encoder.name, unread_share(self.pretrained, sample_texts(texts))
        advice = "Choose an encoder for their language" if name == MULTILINGUAL else f"Use the encoder {MULTILINGUAL}"
        if share >= _MUCH_UNREAD:
            return [f"{name} cannot read {share:.0%} of the words in these texts. {advice}."]
        if name == ENGLISH and (share := foreign_share(texts)[0]) >= MANY_FOREIGN:
            return [f"{name} is for English, and {share:.0%} of these texts are not. {advice}."]
        return []

    def _streams(self, config: Config, texts: Sequence[str]) -> bool:
        """Whether the transformer is to run inside each step."""
        if config.model.span_embedding == "contextual":
            return False
        if config.encoder.fine_tune or config.model.span_embedding == "literal" or config.encoder.mode != "auto":
            return config.encoder.mode != "cached"
        windows = np.mean(list(map(len, Cutter(config.windows).offsets(sample_texts(texts))))) * len(texts)
        size = windows * self.pretrained.architecture.dim * 2
        return jax.process_count() > 1 or bool(size > config.encoder.max_cache_gb * 1e9)

    def build(self, config: Config, texts: Sequence[str]) -> BaseEncoder:
        cached = self.through_cache(config)
        if config.model.span_embedding == "literal":
            return LiteralEncoder(cached)
        if config.model.span_embedding == "contextual":
            return ContextualEncoder(cached).cached(config, progress=self.progress)
        if self._streams(config, texts):
            return StreamingEncoder(cached, config.encoder.fine_tune, config.encoder.rematerialise)
        return cached

    def load(self, description: Mapping[str, Any], read: Read) -> BaseEncoder:
        architecture, dtype = described_architecture(description["architecture"]), self.config.encoder.dtype
        if dtype == "auto":  # Before format 4, int8 was never probed, and `auto` took it wherever it was fastest.
            probed = description["settings"]["encoder.dtype"] == "int8"
            dtype = fastest_dtype(architecture, int8=probed or ("revision" not in description and has_vnni()))
        pretrained = Pretrained(
            architecture, read_tensors(read(WEIGHTS)), read(TOKENIZER).decode(),
            dtype=dtype, prompt=description.get("prompt", ""), revision=description.get("revision"),
        )  # fmt: skip
        plain = VectorEncoder(pretrained, self.config.windows)
        forms = {"mean": plain, "literal": LiteralEncoder(plain), "contextual": ContextualEncoder(plain)}
        return forms[self.config.model.span_embedding]

    def cost(self, config: Config, train: Sequence[str], others: int) -> Cost:
        sample, encoder, epochs = sample_texts(train), self.through_cache(config), config.train.epochs
        strings = [string for group in encoder.cutter.strings(sample) for string in group]
        windows, tokens = len(strings) / len(sample), sum(map(len, self.pretrained.tokenizer(strings))) / len(sample)
        per_text = tokens * self.pretrained.architecture.flops_per_token
        weights = sum(leaf.nbytes for leaf in jax.tree.leaves(self.pretrained.params))
        steps = windows * len(train) * epochs * _FLOPS_PER_WINDOW_STEP
        if self._streams(config, train):
            passes = epochs * (4 if config.encoder.fine_tune else 1) + 1
            if config.model.span_embedding == "literal":
                passes += 3 * epochs * (config.model.n_prototypes or _USUAL_PROTOTYPES)
            encoding = per_text * (len(train) * passes + others * 2) / _STREAMING_EFFICIENCY
            return Cost(encoding + steps, weights * (9 if config.encoder.fine_tune else 1))
        unseen = (len(train) + others) * (
            encoder.cache.missing(keys_of(strings)) / max(len(strings), 1) if encoder.cache else 1
        )
        efficiency = _EIGHT_BIT_EFFICIENCY if self.pretrained.dtype == "int8" else ENCODING_EFFICIENCY
        each, disk = per_text / efficiency, windows * (2 * encoder.dim + 8)
        if config.model.span_embedding == "contextual":
            each *= 1 + sum(map(len, self.pretrained.tokenizer(list(map(encoder.cutter.phrase, sample))))) / (
                max(tokens, 1) * len(sample)
            )
            disk *= 2
        return Cost(unseen * each + steps, weights + unseen * disk, (len(train) + others - unseen) * each)
