"""BERT, and the many sentence encoders that are built on it, such as E5 and MiniLM."""

from collections.abc import Mapping
from typing import Any

from protolens_jax.encoders.families.checkpoint import Checkpoint, sizes
from protolens_jax.runtime.architecture import Architecture

LAYER = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "final_norm": "output.LayerNorm",
}


def architecture(config: Any) -> Architecture:
    return Architecture(
        **sizes(config, config.hidden_act), hidden=config.intermediate_size, epsilon=config.layer_norm_eps
    )


def convert(tensors: Mapping[str, Any], layers: int, prefix: str = "bert.") -> dict[str, Any]:
    checkpoint = Checkpoint(tensors, prefix, layers)
    params = checkpoint.post_norm_params("encoder", LAYER)
    # A window is always the first segment, so its type embedding is a constant.
    return params | {"positions": params["positions"] + checkpoint["embeddings.token_type_embeddings.weight"][0]}
