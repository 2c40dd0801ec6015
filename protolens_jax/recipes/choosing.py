"""From what a user asked for to a recipe and its settings."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from protolens_jax.config.config import Config, Defaults
from protolens_jax.config.unused import OUTSIDE_A_RUN, UnusedSettings, refuse_ignored, unused_settings, warn_of_unused
from protolens_jax.encoders.own import own_settings
from protolens_jax.inference.extensions import BUILT_IN, Extensions
from protolens_jax.model.networks import NETWORKS
from protolens_jax.recipes.default import DefaultRecipe
from protolens_jax.recipes.large import LargeRecipe
from protolens_jax.recipes.paper import PaperRecipe
from protolens_jax.runtime.errors import ProtoLensError, notify
from protolens_jax.runtime.model import Model
from protolens_jax.training.recipe import Recipe

_BUILT_IN: tuple[Recipe, ...] = (DefaultRecipe(), PaperRecipe())
_FURTHER: tuple[Recipe, ...] = (LargeRecipe(),)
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


def _default_layers(recipe: Recipe, extensions: Extensions) -> list[Defaults]:
    """Give the settings beneath the user's own: the recipe's, and over them those of any parts of the user's own."""
    of_the_network = extensions.network.defaults if extensions.network else {}
    of_the_encoder, _ = own_settings(extensions.encoder)
    return [Defaults(recipe.settings), Defaults(of_the_network), of_the_encoder]


def _ignored_settings(recipe: Recipe, extensions: Extensions) -> set[str]:
    """Name the settings that neither the recipe's stages nor the network read."""
    of_the_network = set(extensions.network_type(recipe.network).ignored_settings)
    return {*recipe.ignored_settings, *(of_the_network - set(recipe.also_reads))}


def configure(
    recipe_name: str | None,
    *layers: Mapping[str, Any],
    extensions: Extensions = BUILT_IN,
    unused: Sequence[UnusedSettings] = (),
) -> tuple[Recipe, Config]:
    """Lay the user's settings over a recipe's, and check them.

    One that the recipe ignores is refused. One that has no effect beside the others gets a notice, and so do the
    `unused`, which have none where the config is going.
    """
    layers = (*_default_layers(recipe_named(recipe_name), extensions), *layers)
    config = Config().updated(*layers)
    recipe = recipe_for(config, recipe_name)
    recipe.check_settings(config, extensions)
    extensions.check(config)

    with_own_network = f" with {extensions.network.__name__}" if extensions.network else ""
    refuse_ignored(layers, _ignored_settings(recipe, extensions), f"the {recipe.name!r} recipe{with_own_network}")
    _, unread = own_settings(extensions.encoder)
    warn_of_unused(layers, unused_settings(config, *unused, unread))
    return recipe, config


def settings_to_repeat(model: Model, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Give the settings with which a new model trains as this one did, beside its recipe's and the `chosen` ones."""
    config = Config.of({**model.settings, **model.retraining.settings})
    extensions = dataclasses.replace(model.extensions, bases=())
    named = RECIPES.get(model.provenance.recipe or "", RECIPES["default"])
    usual = Config().updated(*_default_layers(named, extensions), chosen).flat()

    _, unread = own_settings(extensions.encoder)
    ignored = _ignored_settings(recipe_for(config, model.provenance.recipe), extensions)
    left_out = {*ignored, *unused_settings(config, OUTSIDE_A_RUN, unread), "windows.rules"}
    return {name: value for name, value in config.flat().items() if value != usual[name] and name not in left_out}
