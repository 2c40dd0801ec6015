"""MPNet: RoBERTa's positions, and an attention bias by the distance between two tokens."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from protolens_jax.encoders.families import bert, roberta
from protolens_jax.encoders.families.checkpoint import Checkpoint
from protolens_jax.runtime.architecture import Architecture

_LAYER = bert.LAYER | {
    "query": "attention.attn.q",
    "key": "attention.attn.k",
    "value": "attention.attn.v",
    "output": "attention.attn.o",
    "attention_norm": "attention.LayerNorm",
}


def architecture(config: Any) -> Architecture:
    return dataclasses.replace(roberta.architecture(config), relative_buckets=config.relative_attention_num_buckets)


def convert(tensors: Mapping[str, Any], layers: int) -> dict[str, Any]:
    checkpoint = Checkpoint(tensors, "mpnet.", layers)
    bias = checkpoint["encoder.relative_attention_bias.weight"]
    return checkpoint.post_norm_params("encoder", _LAYER) | {"relative_bias": bias}
