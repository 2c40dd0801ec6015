"""Load a pretrained encoder from the Hugging Face hub or from a folder."""

import dataclasses
import json
import os
from pathlib import Path

import ml_dtypes  # noqa: F401  # It teaches NumPy bfloat16, in which some checkpoints are stored.
import safetensors.numpy
import tokenizers
from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.utils import disable_progress_bars

from protolens_jax.config.settings import ENGLISH, LARGE, MULTILINGUAL, TOPICS
from protolens_jax.encoders.families import FAMILIES, Family
from protolens_jax.encoders.local_names import LOCAL
from protolens_jax.encoders.precision import fastest_dtype
from protolens_jax.encoders.sentence_config import SENTENCE_FILES, read_sentence_config
from protolens_jax.runtime.errors import ProtoLensError, first_line
from protolens_jax.runtime.pretrained import Pretrained

PINNED = {
    ENGLISH: "ffb93f3bd4047442299a41ebb6fa998a38507c52",
    LARGE: "f52bf8ec8c7124536f0efb74aca902b2995e5bcd",
    MULTILINGUAL: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    TOPICS: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}
"""The commit that a name means when it has none. The hub's `main` may hold other weights next month."""
_FIRST_FILES = ["config.json", *SENTENCE_FILES]
_CONTENTS = ["model.safetensors", "tokenizer*", "special_tokens_map.json", "vocab.*", "merges.txt", "*.bpe.model"]


def _fetch(name: str, patterns: list[str], revision: str | None = None) -> Path:
    folder = Path(name).expanduser()
    if folder.is_dir():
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
    name = config.get("model_type")
    if name not in FAMILIES:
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
        family = _family(folder)
        sentence = read_sentence_config(folder)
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
    if dtype == "auto":
        dtype = fastest_dtype(architecture, int8=True)
    commit = None if local else folder.name  # The hub's cache names a snapshot by its commit.
    return Pretrained(
        architecture, params, tokenizer_json, dtype=dtype, prompt=prompt or sentence.prompt, revision=commit
    )
