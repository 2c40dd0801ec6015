"""Load a pretrained encoder from the Hugging Face hub or from a folder."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401  # It teaches NumPy bfloat16, in which some checkpoints are stored.
import safetensors.numpy
import tokenizers
from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.utils import disable_progress_bars

from protolens_jax.config.settings import ENGLISH, MULTILINGUAL, TOPICS
from protolens_jax.encoders.cache import LOCAL
from protolens_jax.encoders.families import FAMILIES, Family
from protolens_jax.encoders.precision import fastest_dtype
from protolens_jax.runtime.errors import ProtoLensError, first_line
from protolens_jax.runtime.pretrained import Pretrained

# What sentence-transformers adds to a transformer: pooling, a prompt and lower-casing. Each is honoured or refused.

SENTENCE_FILES = ["modules.json", "*/config.json", "config_sentence_transformers.json", "sentence_*_config.json"]
_POOLINGS = {"mean_tokens": "mean", "cls_token": "cls", "max_tokens": "max"}


class SentenceConfig(NamedTuple):
    """What sentence-transformers adds to a transformer. The defaults are for a model that it did not save."""

    pooling: str = "mean"
    normalize: bool = False
    prompt: str = ""
    lower_case: bool = False


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _prompt(folder: Path) -> str:
    settings = _read(folder / "config_sentence_transformers.json")
    name, prompts = settings.get("default_prompt_name"), settings.get("prompts") or {}
    if name is not None and name not in prompts:
        raise ValueError(f"its default_prompt_name, {name!r}, is not one of its prompts")
    return prompts.get(name) or ""


def _pooling(path: Path, *, prompted: bool) -> str:
    if not path.is_file():
        raise ValueError(f"modules.json names the pooling folder {path.parent.name}, and its config.json is missing")
    settings = _read(path)
    flags = [key.removeprefix("pooling_mode_") for key, on in settings.items() if "pooling_mode_" in key and on]
    mode = settings.get("pooling_mode") or "+".join(_POOLINGS.get(flag, flag) for flag in flags)
    if mode not in _POOLINGS.values():
        raise ValueError(f"its pooling, {mode}, is not supported; mean, cls and max are")
    if prompted and not settings.get("include_prompt", True):
        raise ValueError("its pooling leaves the prompt out (include_prompt=false), which is not supported")
    return str(mode)


def read_sentence_config(folder: Path) -> SentenceConfig:
    """Read that, and raise `ValueError` for whatever would make our embeddings differ from the library's."""
    paths = {module["type"].rpartition(".")[2]: module.get("path", "") for module in _read(folder / "modules.json")}
    if extra := set(paths) - {"Transformer", "Pooling", "Normalize"}:
        raise ValueError(f"its {', '.join(sorted(extra))} module is not supported")
    if paths and "Pooling" not in paths:
        raise ValueError("its modules.json lists no Pooling module")
    prompt, pooling = _prompt(folder), folder / paths.get("Pooling", "1_Pooling") / "config.json"
    return SentenceConfig(
        _pooling(pooling, prompted=bool(prompt)) if paths or pooling.exists() else "mean",
        "Normalize" in paths,
        prompt,
        any(_read(path).get("do_lower_case") for path in folder.glob("sentence_*_config.json")),
    )


# The weights and the tokenizer.

PINNED = {
    ENGLISH: "ffb93f3bd4047442299a41ebb6fa998a38507c52",
    MULTILINGUAL: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    TOPICS: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}
"""The commit that a name means when it has none. The hub's `main` may hold other weights next month."""
_FIRST_FILES = ["config.json", *SENTENCE_FILES]
_CONTENTS = ["model.safetensors", "tokenizer*", "special_tokens_map.json", "vocab.*", "merges.txt", "*.bpe.model"]


def _fetch(name: str, patterns: list[str], revision: str | None = None) -> Path:
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    try:
        with disable_progress_bars():
            # The commit is the one that a file comes from. A mirror may name another, whose files it lacks.
            commit = Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
            return Path(snapshot_download(name, revision=commit, allow_patterns=patterns))
    except Exception as error:  # The hub's errors share no base class with those of its HTTP client.
        raise ProtoLensError(
            f"The encoder {name!r} is not a folder and could not be fetched from the Hugging Face hub. "
            f"Check its name and the network. ({first_line(error)})"
        ) from error


def _family(folder: Path) -> Family:
    config = json.loads((folder / "config.json").read_bytes())
    if "AutoModel" in config.get("auto_map", {}):
        raise ValueError("it brings its own code (auto_map), which is never run")
    if (name := config.get("model_type")) not in FAMILIES:
        raise ValueError(f"its type, {name}, is not supported; {', '.join(FAMILIES)} are")
    return FAMILIES[name]


def _tokenizer_json(folder: Path, *, lower_case: bool) -> str:
    from transformers import AutoTokenizer

    try:
        tokenizer = getattr(AutoTokenizer.from_pretrained(folder, trust_remote_code=False), "backend_tokenizer", None)
    except ImportError as error:
        raise ValueError(f"its tokenizer needs a package that is not installed ({first_line(error)})") from error
    if tokenizer is None:
        raise ValueError("its tokenizer runs in Python, and only those of the `tokenizers` library are supported")
    if tokenizer.get_vocab_size() <= len(tokenizer.get_added_tokens_decoder()):
        raise ValueError("its tokenizer files are missing")
    if lower_case:
        steps = filter(None, [tokenizers.normalizers.Lowercase(), tokenizer.normalizer])
        tokenizer.normalizer = tokenizers.normalizers.Sequence(list(steps))
    return str(tokenizer.to_str())


def load_pretrained(name: str, *, dtype: str = "float32", prompt: str = "") -> Pretrained:
    """The encoder in this folder, or with this hub name, which may end in `@REVISION`.

    A `prompt` takes the place of the one that its files name. An unsupported encoder is refused at once.
    """
    if name.startswith(LOCAL):
        raise ProtoLensError(
            f"The model's encoder came from a folder on another machine ({name}). Train a new model, with --encoder "
            "or `encoder=` naming that folder here."
        )
    local = Path(name).expanduser().is_dir()
    source, _, revision = (name, "", "") if local else name.partition("@")
    folder = _fetch(source, _FIRST_FILES, revision or PINNED.get(source))
    # Imported late because it takes a second, and quietly because it warns that PyTorch is missing.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    from transformers import AutoConfig

    try:
        family, sentence = _family(folder), read_sentence_config(folder)
        architecture = family.architecture(AutoConfig.from_pretrained(folder, trust_remote_code=False))
        architecture = dataclasses.replace(architecture, pooling=sentence.pooling, normalize=sentence.normalize)
        folder = _fetch(source, _FIRST_FILES + _CONTENTS, folder.name)
        tokenizer_json = _tokenizer_json(folder, lower_case=sentence.lower_case)
        params = family.convert(safetensors.numpy.load_file(folder / "model.safetensors"), architecture.layers)
    except KeyError as error:
        raise ProtoLensError(f"Cannot use the encoder {name!r}: it lacks {error}.") from error
    except ProtoLensError:
        raise
    except (OSError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise ProtoLensError(f"Cannot use the encoder {name!r}: {first_line(error)}.") from error
    dtype = fastest_dtype(architecture, int8=True) if dtype == "auto" else dtype
    commit = None if local else folder.name  # The hub's cache names a snapshot by its commit.
    return Pretrained(
        architecture, params, tokenizer_json, dtype=dtype, prompt=prompt or sentence.prompt, revision=commit
    )
