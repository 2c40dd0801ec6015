"""Rename a PyTorch checkpoint's tensors into the parameters of `Transformer`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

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
_MPNET_LAYER = _BERT_LAYER | {
    "query": "attention.attn.q",
    "key": "attention.attn.k",
    "value": "attention.attn.v",
    "output": "attention.attn.o",
    "attention_norm": "attention.LayerNorm",
}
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
# model_type: (prefix under a task head, name of the layer stack, names within a layer)
FAMILIES = {
    "bert": ("bert.", "encoder", _BERT_LAYER),
    "roberta": ("roberta.", "encoder", _BERT_LAYER),
    "xlm-roberta": ("roberta.", "encoder", _BERT_LAYER),
    "mpnet": ("mpnet.", "encoder", _MPNET_LAYER),
    "distilbert": ("distilbert.", "transformer", _DISTILBERT_LAYER),
}


def convert_weights(tensors: Mapping[str, Any], family: str, layers: int) -> dict[str, Any]:
    """Float32 parameters, with layers stacked for `nn.scan`. A missing tensor raises `KeyError`."""
    prefix, stack, names = FAMILIES[family]
    renamed = {
        name.removeprefix(prefix).replace(".gamma", ".weight").replace(".beta", ".bias"): tensor
        for name, tensor in tensors.items()
    }

    def tensor(name: str) -> np.ndarray:
        return np.asarray(renamed[name], np.float32)

    def stacked(name: str) -> np.ndarray:
        return np.stack([tensor(f"{stack}.layer.{index}.{name}").T for index in range(layers)])

    params: dict[str, Any] = {
        "tokens": tensor("embeddings.word_embeddings.weight"),
        "positions": tensor("embeddings.position_embeddings.weight"),
        "embedding_norm": {
            "scale": tensor("embeddings.LayerNorm.weight"),
            "bias": tensor("embeddings.LayerNorm.bias"),
        },
        "layers": {
            ours: {
                "scale" if ours.endswith("norm") else "kernel": stacked(f"{theirs}.weight"),
                "bias": stacked(f"{theirs}.bias"),
            }
            for ours, theirs in names.items()
        },
    }
    if family == "mpnet":
        params["relative_bias"] = tensor("encoder.relative_attention_bias.weight")
    elif family != "distilbert":
        # A window is always the first segment, so its type embedding is a constant.
        params["positions"] = params["positions"] + tensor("embeddings.token_type_embeddings.weight")[0]
    return params
