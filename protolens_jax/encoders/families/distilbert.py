"""DistilBERT: BERT under other names, with no segments."""

from collections.abc import Mapping
from typing import Any

from protolens_jax.encoders.families.checkpoint import Checkpoint, sizes
from protolens_jax.runtime.architecture import Architecture

_LAYER = {
    "query": "attention.q_lin",
    "key": "attention.k_lin",
    "value": "attention.v_lin",
    "output": "attention.out_lin",
    "attention_norm": "sa_layer_norm",
    "expand": "ffn.lin1",
    "contract": "ffn.lin2",
    "final_norm": "output_layer_norm",
}


def architecture(config: Any) -> Architecture:
    return Architecture(**sizes(config, config.activation), hidden=config.hidden_dim)


def convert(tensors: Mapping[str, Any], layers: int) -> dict[str, Any]:
    return Checkpoint(tensors, "distilbert.", layers).post_norm_params("transformer", _LAYER)
