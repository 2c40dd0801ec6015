"""The three recipes. The default one is the settings' own defaults, and the other two are changes to it.

Outside `encoders/`, only this module acts on an encoder's kind.
"""

from collections.abc import Mapping
from typing import Any

from protolens_jax.config.sections import DEFAULTS


class Recipe(dict[str, Any]):
    """Settings that lie beneath the user's own, in whatever order the two are given."""


LIGHT = Recipe(
    {
        "windows.length": 4,
        "windows.stride": 1,
        "windows.within_sentences": False,
        "model.adapter": False,
        "model.score": "matches",
        "model.max_width": 1.0,
        "model.match_threshold": 0.4,
        "loss.adversary": 0.4,
        "align.candidates": "windows",
        "align.sample": 100_000,
        "align.per_cluster": 250,
        "train.learning_rate": 3e-3,
    }
)
_FIXED_BY_LIGHT = ("windows.stride", "windows.within_sentences", "align.candidates")

PAPER = Recipe(
    {
        "encoder.name": "sentence-transformers/all-mpnet-base-v2",
        "windows.length": 5,
        "windows.stride": 1,
        "windows.within_sentences": False,
        "windows.rules": 1,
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


def once_overruled(recipes: Mapping[str, Any], preset: Mapping[str, Any], flags: Mapping[str, Any]) -> set[str]:
    """The settings of a preset that a recipe replaced, in the releases that wrote work folders of format 1."""
    by_paper = {*recipes, "encoder.lexicon"} if recipes else set()
    return set(preset) & (by_paper | set(LIGHT if is_light(flags) and not is_light(preset) else ()))


def layered(base: Mapping[str, Any], recipes: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """`base`, then `recipes`, then the light recipe if the user's `own` settings turn to it, and then those."""
    settings = {**base, **recipes}
    if is_light(own) and not is_light(base):
        paper_score = {"model.score": "rms"} if settings["model.score"] == "rms" else {}
        settings |= {name: value for name, value in (LIGHT | paper_score).items() if base[name] == DEFAULTS[name]}
    if own.get("model.span_embedding") == "contextual":  # No other score reads a span's embedding.
        settings["model.score"] = "rms"
    if "windows.length" in recipes:  # A recipe's window grows to hold the user's stride.
        settings["windows.length"] = max(settings["windows.length"], own.get("windows.stride", 0) * (not is_light(own)))
    settings |= own
    if is_light(settings):
        settings |= {name: LIGHT[name] for name in _FIXED_BY_LIGHT}
        settings["windows.length"] = settings["windows.length"] or LIGHT["windows.length"]
    return settings


def recipe_alone(recipes: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as they would be if the user had chosen the recipe and changed nothing."""
    return layered(DEFAULTS, recipes, encoder_settings("light" if is_light(own) else None))


def idle_in_recipe(settings: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    """The settings that this encoder does not read, by the reason."""
    if is_light(settings):
        unread = (
            "windows.short",
            "encoder.mode",
            "encoder.max_cache_gb",
            "encoder.lexicon",
            "train.transformer_epochs",
        )
        return {"with the light encoder": (*_FIXED_BY_LIGHT, *unread)}
    return {"without the light encoder": ("encoder.light_dim", "encoder.light_vocabulary", "encoder.word_dropout")}


def faults_in_recipe(settings: Mapping[str, Any]) -> dict[str, bool]:
    """Each message, and whether it applies."""
    light, tuned, cached = is_light(settings), settings["encoder.fine_tune"], settings["encoder.mode"] == "cached"
    literal, contextual = (settings["model.span_embedding"] == form for form in ("literal", "contextual"))
    return {
        "encoder.fine_tune is for the transformer; the light encoder always trains.": light and tuned,
        "loss.adversary needs the light encoder.": settings["loss.adversary"] > 0 and not light,
        "model.span_embedding=literal cannot take windows.short.": literal and settings["windows.short"] > 0,
        "encoder.mode=cached needs a frozen transformer.": cached and tuned,
        "model.span_embedding=literal needs model.score=rms and a transformer that is not cached.": literal
        and (light or cached or settings["model.score"] != "rms"),
        "model.span_embedding=contextual needs model.score=rms and a frozen transformer that does not stream.": (
            contextual
            and (light or tuned or settings["encoder.mode"] == "streaming" or settings["model.score"] != "rms")
        ),
    }


def transformer_epochs(epochs: int, settings: Mapping[str, Any]) -> dict[str, Any]:
    """What the old `train.transformer_epochs` stands for."""
    return {} if settings["train.epochs"] or is_light(settings) else {"train.epochs": epochs}
