"""A recipe is one object, so another can be added without touching training."""

import dataclasses

import jax.numpy as jnp
import pytest
from synthetic import check_reasons, planted, settings

from protolens_jax import ProtoLensClassifier
from protolens_jax.model.networks import NETWORKS
from protolens_jax.recipes.choosing import RECIPES, configure, recipe_of
from protolens_jax.recipes.default import DefaultRecipe
from protolens_jax.training.labelled import fit_labelled


def constant_term(params, output, batch):
    return jnp.float32(100)


class ThirdRecipe(DefaultRecipe):
    name = "third"
    settings = {"model.components": 3}  # noqa: RUF012

    def objective(self, task, network):
        return dataclasses.replace(super().objective(task, network), extra=constant_term)


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipes_settings_name_its_own_network(name):
    recipe, config = configure(name)
    assert recipe is RECIPES[name]
    assert NETWORKS[config.model.score] is recipe.network


def test_a_third_recipe_trains_with_its_own_settings_and_loss_and_is_remembered(monkeypatch):
    monkeypatch.setitem(RECIPES, "third", ThirdRecipe())
    recipe, config = configure("third", settings("transformer"))
    fitted = fit_labelled(recipe, config, *planted(240), verbose=False)
    assert fitted.model.settings["model.components"] == 3
    assert fitted.progress.history[0]["loss"] > 100
    assert recipe_of(fitted.model) is RECIPES["third"]


def test_a_loaded_model_names_its_recipe_and_outlives_it(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setitem(RECIPES, "third", ThirdRecipe())
        ProtoLensClassifier(recipe="third", settings=settings("transformer")).fit(*planted(240)).save(tmp_path / "m")
        assert ProtoLensClassifier.load(tmp_path / "m").recipe == "third"
    loaded = ProtoLensClassifier.load(tmp_path / "m")
    assert (loaded.recipe, loaded.info()["recipe"]) == (None, "third")
    check_reasons(loaded.explain(["we went to the filthy broken sink"])[0])
