"""The kinds of encoder, by the value of `encoder.kind`, and the files that they may add to a saved model."""

from typing import Any

from protolens_jax.config import Config
from protolens_jax.encoders.base import WEIGHTS, EncoderKind
from protolens_jax.encoders.lexicon import LEXICON
from protolens_jax.encoders.light import WORDS
from protolens_jax.encoders.light_kind import LightKind
from protolens_jax.encoders.own import OwnKind
from protolens_jax.encoders.student import STUDENT_WEIGHTS, STUDENT_WORDS
from protolens_jax.encoders.transformer_kind import TransformerKind
from protolens_jax.encoders.vectors import TOKENIZER

KINDS: dict[str, type[EncoderKind]] = {"transformer": TransformerKind, "light": LightKind}
ENCODER_FILES = {WEIGHTS, TOKENIZER, WORDS, LEXICON, STUDENT_WEIGHTS, STUDENT_WORDS}


def kind_of(config: Config, own: Any = None, *, progress: bool = False) -> EncoderKind:
    """The kind that `config` names, unless the user gave their `own` encoder."""
    return KINDS[config.encoder.kind](config, progress=progress) if own is None else OwnKind(config, own)
