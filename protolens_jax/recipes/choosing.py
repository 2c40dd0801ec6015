"""From what a user asked for to a recipe and its settings."""

from collections.abc import Mapping, Sequence
from typing import Any

from protolens_jax.config.config import Config, Defaults
from protolens_jax.config.unused import OUTSIDE_A_RUN, UnusedSettings, unused_settings, warn_of_unused
from protolens_jax.encoders.own import own_settings
from protolens_jax.inference.extensions import BUILT_IN, Extensions
from protolens_jax.model.networks import NETWORKS
from protolens_jax.recipes.default import DefaultRecipe
from protolens_jax.recipes.paper import PaperRecipe
from protolens_jax.runtime.errors import ProtoLensError, notify
from protolens_jax.runtime.model import Model
from protolens_jax.training.recipe import Recipe

_BUILT_IN: tuple[Recipe, ...] = (DefaultRecipe(), PaperRecipe())
_FURTHER: tuple[Recipe, ...] = ()
"""To add a recipe, put an instance of it here."""
RECIPES: Mapping[str, Recipe] = {recipe.name: recipe for recipe in (*_BUILT_IN, *_FURTHER)}


def recipe_named(name: object) -> Recipe:
    """Look a recipe up. None is the default one."""
    if name is None:
        return RECIPES["default"]
    if not isinstance(name, str) or name not in RECIPES:
        raise ProtoLensError(f"The recipe must be {' or '.join(map(repr, RECIPES))}, not {name!r}.")
    return RECIPES[name]


def recipe_for(config: Config, name: str | None = None) -> Recipe:
    """Give the recipe that trains `config`. Between the default one and the paper's, `model.score` decides."""
    network = NETWORKS[config.model.score]
    named = RECIPES.get(name or "")
    if named is None or named in _BUILT_IN:
        return next(recipe for recipe in _BUILT_IN if recipe.network is network)
    if named.network is not network:
        raise ProtoLensError(
            f"The recipe {name!r} trains {named.network.__name__}, but model.score={config.model.score} names "
            f"{network.__name__}."
        )
    return named


def recipe_of(model: Model) -> Recipe:
    """Give the recipe that trains a finished model further, and say so if that is not the one that made it."""
    name = model.provenance.recipe
    recipe = recipe_for(Config.of(model.settings), name)
    if name and name not in RECIPES:
        notify([f"The model's recipe, {name!r}, is not among this program's, so {recipe.name!r} takes its place."])
    return recipe


def configure(
    recipe_name: str | None,
    *layers: Mapping[str, Any],
    extensions: Extensions = BUILT_IN,
    unused: Sequence[UnusedSettings] = (),
) -> tuple[Recipe, Config]:
    """Lay the user's settings over a recipe's, and check them. One that has no effect gets a notice.

    `unused` are further settings that have none where the config is going.
    """
    encoder_defaults, unread = own_settings(extensions.encoder)
    layers = (Defaults(recipe_named(recipe_name).settings), encoder_defaults, *layers)
    config = Config().updated(*layers)
    recipe = recipe_for(config, recipe_name)
    recipe.check_settings(config, extensions)
    extensions.check(config)
    warn_of_unused(layers, unused_settings(config, recipe.ignored_settings, *unused, unread))
    return recipe, config


def settings_to_repeat(model: Model, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Give the settings with which a new model trains as this one did, beside its recipe's and the `chosen` ones."""
    config = Config.of({**model.settings, **model.retraining.settings})
    encoder_defaults, unread = own_settings(model.extensions.encoder)
    recipe_defaults = Defaults(RECIPES.get(model.provenance.recipe or "", RECIPES["default"]).settings)
    usual = Config().updated(recipe_defaults, encoder_defaults, chosen).flat()
    ignored = recipe_for(config, model.provenance.recipe).ignored_settings
    unused = {*unused_settings(config, ignored, OUTSIDE_A_RUN, unread), "windows.rules"}
    return {name: value for name, value in config.flat().items() if value != usual[name] and name not in unused}
