"""Load a pretrained encoder from the Hugging Face hub or from a folder."""

import json
import os
from pathlib import Path
from typing import Any

import safetensors.flax
from huggingface_hub import snapshot_download
from huggingface_hub.utils import disable_progress_bars

from protolens_jax.encoders.pretrained import Pretrained
from protolens_jax.encoders.transformer import ACTIVATIONS, Architecture
from protolens_jax.encoders.weights import FAMILIES, convert_weights
from protolens_jax.errors import ProtoLensError, first_line

_DESCRIPTION = ["config.json", "modules.json", "1_Pooling/config.json"]
_CONTENTS = ["model.safetensors", "tokenizer*", "special_tokens_map.json", "vocab.*", "merges.txt", "*.bpe.model"]
_POOLINGS = {"mean_tokens": "mean", "cls_token": "cls", "max_tokens": "max"}


def _fetch(name: str, patterns: list[str]) -> Path:
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    try:
        with disable_progress_bars():
            return Path(snapshot_download(name, allow_patterns=patterns))
    except Exception as error:  # The hub's errors share no base class with those of its HTTP client.
        raise ProtoLensError(
            f"The encoder {name!r} is not a folder and could not be fetched from the Hugging Face hub. "
            f"Check its name and the network. ({first_line(error)})"
        ) from error


def _pooling(folder: Path) -> tuple[str, bool]:
    """How sentence-transformers pools this model and whether it normalises; a plain mean if it does not say."""
    listed = folder / "modules.json"
    modules = json.loads(listed.read_bytes()) if listed.exists() else []
    kinds = {module["type"].rpartition(".")[2] for module in modules}
    if extra := kinds - {"Transformer", "Pooling", "Normalize"}:
        raise ValueError(f"its {', '.join(sorted(extra))} module is not supported")
    described = folder / "1_Pooling" / "config.json"
    settings = json.loads(described.read_bytes()) if described.exists() else {"pooling_mode": "mean"}
    flags = [key.removeprefix("pooling_mode_") for key, on in settings.items() if "pooling_mode_" in key and on]
    mode = settings.get("pooling_mode") or "+".join(_POOLINGS.get(flag, flag) for flag in flags)
    if mode not in _POOLINGS.values():
        raise ValueError(f"its pooling, {mode}, is not supported; mean, cls and max are")
    return mode, "Normalize" in kinds


def _architecture(folder: Path, config: Any) -> Architecture:
    family = config.model_type
    distilled = family == "distilbert"
    activation = config.activation if distilled else config.hidden_act
    if activation not in ACTIVATIONS:
        raise ValueError(f"its activation, {activation}, is not supported")
    if getattr(config, "position_embedding_type", "absolute") != "absolute":
        raise ValueError("only absolute position embeddings are supported")
    pooling, normalize = _pooling(folder)
    return Architecture(
        vocabulary=config.vocab_size,
        dim=config.hidden_size,
        layers=config.num_hidden_layers,
        heads=config.num_attention_heads,
        hidden=config.hidden_dim if distilled else config.intermediate_size,
        positions=config.max_position_embeddings,
        position_offset=0 if family in ("bert", "distilbert") else config.pad_token_id + 1,
        relative_buckets=config.relative_attention_num_buckets if family == "mpnet" else 0,
        epsilon=1e-12 if distilled else config.layer_norm_eps,
        activation=activation,
        pooling=pooling,
        normalize=normalize,
    )


def load_pretrained(name: str, *, dtype: str = "float32") -> Pretrained:
    """The encoder with this hub name or in this folder. An unsupported one is refused before its weights load."""
    folder = _fetch(name, _DESCRIPTION)
    # Imported late because it takes a second, and quietly because it warns that PyTorch is missing.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    from transformers import AutoConfig, AutoTokenizer

    try:
        family = json.loads((folder / "config.json").read_bytes()).get("model_type")
        if family not in FAMILIES:
            raise ValueError(f"its type, {family}, is not supported; {', '.join(FAMILIES)} are")
        architecture = _architecture(folder, AutoConfig.from_pretrained(folder))
        folder = _fetch(name, _DESCRIPTION + _CONTENTS)
        tokenizer = AutoTokenizer.from_pretrained(folder).backend_tokenizer
        if tokenizer.get_vocab_size() <= len(tokenizer.get_added_tokens_decoder()):
            raise ValueError("its tokenizer files are missing")
        tensors = safetensors.flax.load_file(folder / "model.safetensors")
        params = convert_weights(tensors, family, architecture.layers)
    except KeyError as error:
        raise ProtoLensError(f"Cannot use the encoder {name!r}: it lacks {error}.") from error
    except ProtoLensError:
        raise
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise ProtoLensError(f"Cannot use the encoder {name!r}: {first_line(error)}.") from error
    return Pretrained(architecture, params, tokenizer.to_str(), dtype=dtype)
