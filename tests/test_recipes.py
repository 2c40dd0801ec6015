"""A recipe is one object, so another can be added without touching training."""

import types

import jax.numpy as jnp
import pytest
from synthetic import check_reasons, planted, settings

from protolens_jax import ProtoLensClassifier, ProtoLensError, ProtoLensWarning
from protolens_jax.inference.extensions import Extensions
from protolens_jax.model.networks import NETWORKS
from protolens_jax.recipes.choosing import RECIPES, configure, recipe_of
from protolens_jax.recipes.default import DefaultRecipe
from protolens_jax.training.labelled import fit_labelled
from protolens_jax.training.step import OwnTerm


def faint_matches(params, output, batch):
    return jnp.square(output.similarity).mean(axis=1)


class ThirdRecipe(DefaultRecipe):
    name = "third"
    settings = {"model.components": 3}  # noqa: RUF012

    def own_terms(self, config):
        return (OwnTerm("faint", 100.0, faint_matches),)


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipes_settings_name_its_own_network(name):
    recipe, config = configure(name)
    assert recipe is RECIPES[name]
    assert NETWORKS[config.model.score] is recipe.network


def constant_term(params, output, batch):
    return jnp.float32(1000)


def test_a_third_recipe_trains_with_its_own_settings_and_loss_and_is_remembered(monkeypatch):
    monkeypatch.setitem(RECIPES, "third", ThirdRecipe())
    recipe, config = configure("third", settings("transformer"))
    extensions = Extensions(extra_loss=constant_term)
    fitted = fit_labelled(recipe, config, *planted(240), verbose=False, extensions=extensions)
    first = fitted.progress.history[0]
    assert first["loss"] > 1000 + 100 * first["faint"] > 1000
    assert fitted.model.settings["model.components"] == 3
    assert recipe_of(fitted.model) is RECIPES["third"]


def test_a_recipes_term_gets_epochs_even_with_few_rows_and_reaches_the_class_mlp():
    recipe = ThirdRecipe()
    _, config = configure(None)
    task = types.SimpleNamespace(config=config, extensions=Extensions())
    assert DefaultRecipe().can_skip_epochs(config, Extensions())
    assert not recipe.can_skip_epochs(config, Extensions())
    assert "leaning" in DefaultRecipe().fixed_parameters(task)
    assert recipe.fixed_parameters(task) == ()


def test_a_third_recipe_is_never_replaced_by_another(monkeypatch):
    monkeypatch.setitem(RECIPES, "third", ThirdRecipe())
    with pytest.raises(ProtoLensError, match="'third' trains Network"):
        configure("third", {"model.score": "rms"})


def test_a_loaded_model_names_its_recipe_and_outlives_it(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setitem(RECIPES, "third", ThirdRecipe())
        ProtoLensClassifier(recipe="third", settings=settings("transformer")).fit(*planted(240)).save(tmp_path / "m")
        assert ProtoLensClassifier.load(tmp_path / "m").recipe == "third"
    loaded = ProtoLensClassifier.load(tmp_path / "m")
    assert (loaded.recipe, loaded.info()["recipe"]) == (None, "third")
    check_reasons(loaded.explain(["we went to the filthy broken sink"])[0])
    with pytest.warns(ProtoLensWarning, match="recipe, 'third', is not among this program's, so 'default' takes"):
        assert recipe_of(loaded._model) is RECIPES["default"]
