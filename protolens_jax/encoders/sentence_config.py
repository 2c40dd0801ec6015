"""What sentence-transformers adds to a transformer: pooling, a prompt and lower-casing. Each is honoured or refused."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401  # It teaches NumPy bfloat16, in which some checkpoints are stored.

SENTENCE_FILES = ["modules.json", "*/config.json", "config_sentence_transformers.json", "sentence_*_config.json"]
_POOLINGS = {"mean_tokens": "mean", "cls_token": "cls", "max_tokens": "max"}


class SentenceConfig(NamedTuple):
    """What sentence-transformers adds to a transformer. The defaults are for a model that it did not save."""

    pooling: str = "mean"
    normalize: bool = False
    prompt: str = ""
    lower_case: bool = False


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _read_prompt(folder: Path) -> str:
    settings = _read_json(folder / "config_sentence_transformers.json")
    name = settings.get("default_prompt_name")
    prompts = settings.get("prompts") or {}
    if name is not None and name not in prompts:
        raise ValueError(f"its default_prompt_name, {name!r}, is not one of its prompts")
    return prompts.get(name) or ""


def _read_pooling(path: Path, *, prompted: bool) -> str:
    if not path.is_file():
        raise ValueError(f"modules.json names the pooling folder {path.parent.name}, and its config.json is missing")
    settings = _read_json(path)
    flags = [key.removeprefix("pooling_mode_") for key, on in settings.items() if "pooling_mode_" in key and on]
    mode = settings.get("pooling_mode") or "+".join(_POOLINGS.get(flag, flag) for flag in flags)
    if mode not in _POOLINGS.values():
        raise ValueError(f"its pooling, {mode}, is not supported; mean, cls and max are")
    if prompted and not settings.get("include_prompt", True):
        raise ValueError("its pooling leaves the prompt out (include_prompt=false), which is not supported")
    return str(mode)


def read_sentence_config(folder: Path) -> SentenceConfig:
    """Read the folder's settings, and raise `ValueError` for any that would make our embeddings differ."""
    paths = {
        module["type"].rpartition(".")[2]: module.get("path", "") for module in _read_json(folder / "modules.json")
    }
    if extra := set(paths) - {"Transformer", "Pooling", "Normalize"}:
        raise ValueError(f"its {', '.join(sorted(extra))} module is not supported")
    if paths and "Pooling" not in paths:
        raise ValueError("its modules.json lists no Pooling module")
    prompt = _read_prompt(folder)
    pooling_file = folder / paths.get("Pooling", "1_Pooling") / "config.json"
    pooling = _read_pooling(pooling_file, prompted=bool(prompt)) if paths or pooling_file.exists() else "mean"
    lower_case = any(_read_json(path).get("do_lower_case") for path in folder.glob("sentence_*_config.json"))
    return SentenceConfig(pooling, "Normalize" in paths, prompt, lower_case)
