"""ModernBERT: rotary positions, a norm before each block, a gated MLP, no biases, and mostly local attention."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from protolens_jax.encoders.families.checkpoint import Checkpoint, require, sizes
from protolens_jax.runtime.architecture import Architecture, ModernArchitecture


def architecture(config: Any) -> Architecture:
    require(config, norm_bias=False, attention_bias=False, mlp_bias=False)
    rotary = config.rope_parameters
    if scaled := {settings["rope_type"] for settings in rotary.values()} - {"default"}:
        raise ValueError(f"its rotary scaling, {scaled.pop()}, is not supported")
    return ModernArchitecture(
        **sizes(config, config.hidden_activation),
        hidden=config.intermediate_size,
        epsilon=config.norm_eps,
        local=tuple(kind == "sliding_attention" for kind in config.layer_types),
        reach=config.local_attention // 2,
        global_theta=rotary["full_attention"]["rope_theta"],
        local_theta=rotary["sliding_attention"]["rope_theta"],
    )


def convert(tensors: Mapping[str, Any], layers: int) -> dict[str, Any]:
    checkpoint = Checkpoint(tensors, "model.", layers)
    kernels = {"project": "attn.Wqkv", "output": "attn.Wo", "expand": "mlp.Wi", "contract": "mlp.Wo"}
    stack = {ours: {"kernel": checkpoint.stacked(f"layers.{{}}.{theirs}.weight")} for ours, theirs in kernels.items()}
    scale = checkpoint["embeddings.norm.weight"]
    norms = [np.ones_like(scale), *(checkpoint[f"layers.{layer}.attn_norm.weight"] for layer in range(1, layers))]
    stack["attention_norm"] = {"scale": np.stack(norms)}
    stack["mlp_norm"] = {"scale": checkpoint.stacked("layers.{}.mlp_norm.weight")}
    return {
        "tokens": checkpoint["embeddings.tok_embeddings.weight"],
        "embedding_norm": {"scale": scale},
        "layers": stack,
        "final_norm": {"scale": checkpoint["final_norm.weight"]},
    }
