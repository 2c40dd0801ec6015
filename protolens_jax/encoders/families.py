"""The families of transformer: how each one's config and PyTorch checkpoint become an `Architecture` and parameters."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.encoders.checkpoint import Checkpoint
from protolens_jax.runtime.transformer import ACTIVATION_NAMES, Architecture, ModernArchitecture


def _require(config: Any, **supported: Any) -> None:
    """Refuse a config in which any of these settings has another value. One that it lacks is taken as supported."""
    for name, value in supported.items():
        if getattr(config, name, value) != value:
            raise ValueError(f"its {name}={getattr(config, name)!r} is not supported; only {value!r} is")


def _common_fields(config: Any, activation: str) -> dict[str, Any]:
    """The fields of `Architecture` that every family's config names alike."""
    if activation not in ACTIVATION_NAMES:
        raise ValueError(f"its activation, {activation}, is not supported")
    _require(config, is_decoder=False, add_cross_attention=False, position_embedding_type="absolute")
    return {
        "vocabulary": config.vocab_size,
        "dim": config.hidden_size,
        "layers": config.num_hidden_layers,
        "heads": config.num_attention_heads,
        "positions": config.max_position_embeddings,
        "activation": activation,
    }


_BERT_LAYER = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "final_norm": "output.LayerNorm",
}


def _bert_architecture(config: Any) -> Architecture:
    """BERT is the base of many sentence encoders, such as E5 and MiniLM."""
    return Architecture(
        **_common_fields(config, config.hidden_act), hidden=config.intermediate_size, epsilon=config.layer_norm_eps
    )


def _bert_params(tensors: Mapping[str, Any], layers: int, prefix: str = "bert.") -> dict[str, Any]:
    checkpoint = Checkpoint(tensors, prefix, layers)
    params = checkpoint.post_norm_params("encoder", _BERT_LAYER)
    # A window is always the first segment, so its type embedding is a constant.
    return params | {"positions": params["positions"] + checkpoint["embeddings.token_type_embeddings.weight"][0]}


def _roberta_architecture(config: Any) -> Architecture:
    """RoBERTa and XLM-R are BERT, with positions that start after the padding token's number."""
    return dataclasses.replace(_bert_architecture(config), position_offset=config.pad_token_id + 1)


def _roberta_params(tensors: Mapping[str, Any], layers: int) -> dict[str, Any]:
    return _bert_params(tensors, layers, "roberta.")


_MPNET_LAYER = _BERT_LAYER | {
    "query": "attention.attn.q",
    "key": "attention.attn.k",
    "value": "attention.attn.v",
    "output": "attention.attn.o",
    "attention_norm": "attention.LayerNorm",
}


def _mpnet_architecture(config: Any) -> Architecture:
    """MPNet has RoBERTa's positions, and an attention bias by the distance between two tokens."""
    return dataclasses.replace(_roberta_architecture(config), relative_buckets=config.relative_attention_num_buckets)


def _mpnet_params(tensors: Mapping[str, Any], layers: int) -> dict[str, Any]:
    checkpoint = Checkpoint(tensors, "mpnet.", layers)
    bias = checkpoint["encoder.relative_attention_bias.weight"]
    return checkpoint.post_norm_params("encoder", _MPNET_LAYER) | {"relative_bias": bias}


_DISTILBERT_LAYER = {
    "query": "attention.q_lin",
    "key": "attention.k_lin",
    "value": "attention.v_lin",
    "output": "attention.out_lin",
    "attention_norm": "sa_layer_norm",
    "expand": "ffn.lin1",
    "contract": "ffn.lin2",
    "final_norm": "output_layer_norm",
}


def _distilbert_architecture(config: Any) -> Architecture:
    """DistilBERT is BERT under other names, with no segments."""
    return Architecture(**_common_fields(config, config.activation), hidden=config.hidden_dim)


def _distilbert_params(tensors: Mapping[str, Any], layers: int) -> dict[str, Any]:
    return Checkpoint(tensors, "distilbert.", layers).post_norm_params("transformer", _DISTILBERT_LAYER)


def _modernbert_architecture(config: Any) -> Architecture:
    """ModernBERT has rotary positions, a norm before each block, a gated MLP, no biases and mostly local attention."""
    _require(config, norm_bias=False, attention_bias=False, mlp_bias=False)
    rotary = config.rope_parameters
    if scaled := {settings["rope_type"] for settings in rotary.values()} - {"default"}:
        raise ValueError(f"its rotary scaling, {scaled.pop()}, is not supported")
    return ModernArchitecture(
        **_common_fields(config, config.hidden_activation),
        hidden=config.intermediate_size,
        epsilon=config.norm_eps,
        local=tuple(kind == "sliding_attention" for kind in config.layer_types),
        reach=config.local_attention // 2,
        global_theta=rotary["full_attention"]["rope_theta"],
        local_theta=rotary["sliding_attention"]["rope_theta"],
    )


def _modernbert_params(tensors: Mapping[str, Any], layers: int) -> dict[str, Any]:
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


class Family(NamedTuple):
    """`architecture` reads a `transformers` config, and raises `ValueError` for a setting that it does not handle.

    `convert` gives the parameters of `Transformer`, from a PyTorch checkpoint's tensors and the number of layers.
    """

    architecture: Callable[[Any], Architecture]
    convert: Callable[[Mapping[str, Any], int], dict[str, Any]]


FAMILIES = {
    "bert": Family(_bert_architecture, _bert_params),
    "roberta": Family(_roberta_architecture, _roberta_params),
    "xlm-roberta": Family(_roberta_architecture, _roberta_params),
    "mpnet": Family(_mpnet_architecture, _mpnet_params),
    "distilbert": Family(_distilbert_architecture, _distilbert_params),
    "modernbert": Family(_modernbert_architecture, _modernbert_params),
}
"""The families, by the `model_type` in their `config.json`."""
