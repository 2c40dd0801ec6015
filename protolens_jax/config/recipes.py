"""The recipes. The default one is the settings' own defaults, and the paper's is a change to them."""

from collections.abc import Mapping
from typing import Any

from protolens_jax.runtime.errors import ProtoLensError


class Recipe(dict[str, Any]):
    """Settings that lie beneath the user's own, in whatever order the two are given."""


PAPER = Recipe(
    {
        "encoder.name": "sentence-transformers/all-mpnet-base-v2",
        "windows.length": 5,
        "windows.stride": 1,
        "windows.within_sentences": False,
        "model.components": 6,
        "model.means": "mlp",
        "model.ramp": 3.0,
        "model.max_width": 1000.0,
        "model.adapter": False,
        "model.score": "rms",
        "model.signed": False,
        "loss.pull": 0.0,
        "align.candidates": "sentences",
        "align.clusters": 50,
        "align.snap": False,
        "train.epochs": 25,
        "train.batch_size": 16,
        "train.learning_rate": 1e-4,
        "train.schedule": "steps",
    }
)


def is_light(settings: Mapping[str, Any]) -> bool:
    return bool(settings.get("encoder.kind") == "light")


def encoder_settings(choice: str | None) -> dict[str, str]:
    """The settings that `--encoder` and `encoder=` stand for."""
    if choice is None:
        return {}
    return {"encoder.kind": "light"} if choice.lower() == "light" else {"encoder.name": choice}


def encoder_choice(settings: Mapping[str, Any]) -> str:
    """The `--encoder` that stands for these settings."""
    return "light" if is_light(settings) else str(settings["encoder.name"])


def recipe_suffix(settings: Mapping[str, Any]) -> str:
    """What the encoder's recipe adds to the name of a work folder."""
    return "-light" * is_light(settings)


def recipe_named(name: object) -> Recipe:
    if name not in (None, "default", "paper"):
        raise ProtoLensError(f"The recipe must be 'default' or 'paper', not {name!r}.")
    return PAPER if name == "paper" else Recipe()


def layered(base: Mapping[str, Any], recipes: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """`base`, then `recipes`, and then the user's `own` settings."""
    settings = {**base, **recipes}
    if own.get("model.span_embedding") == "contextual":  # No other score reads a span's embedding.
        settings["model.score"] = "rms"
    if "windows.length" in recipes:  # A recipe's window grows to hold the user's stride.
        settings["windows.length"] = max(settings["windows.length"], own.get("windows.stride", 0))
    return {**settings, **own}
