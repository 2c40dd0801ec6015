"""A recipe is one object, so another can be added without touching training."""

import functools
import types

import jax
import jax.numpy as jnp
import pytest
from numpy.testing import assert_allclose
from synthetic import check_reasons, planted, settings

from protolens_jax import ProtoLensClassifier, ProtoLensError, ProtoLensWarning
from protolens_jax.config.settings import ModelConfig
from protolens_jax.inference.extensions import Extensions
from protolens_jax.model.default import Network
from protolens_jax.model.forward import param_shapes
from protolens_jax.model.networks import NETWORKS
from protolens_jax.recipes.choosing import RECIPES, configure, recipe_of
from protolens_jax.recipes.default import DefaultRecipe
from protolens_jax.recipes.paper import PaperRecipe
from protolens_jax.training.labelled import fit_labelled
from protolens_jax.training.step import Batch, Objective, OwnTerm, total_loss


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


def test_a_term_of_weight_zero_leaves_the_training_as_it_was():
    class Watching(DefaultRecipe):
        name = "watching"

        def own_terms(self, config):
            return (OwnTerm("faint", 0.0, faint_matches),)

    _, config = configure(None, settings("transformer"))
    watched, usual = (
        fit_labelled(recipe, config, *planted(240), verbose=False) for recipe in (Watching(), DefaultRecipe())
    )
    assert watched.progress.history[0]["faint"] > 0
    jax.tree.map(functools.partial(assert_allclose, atol=1e-5), watched.model.params, usual.model.params)
    assert Watching().can_skip_epochs(configure(None)[1], Extensions())


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (OwnTerm("gmm", 0.0, faint_matches), "already has a term named 'gmm'"),
        (OwnTerm("accuracy", 1.0, faint_matches), "already has a term named 'accuracy'"),
        (OwnTerm("column", 1.0, lambda params, output, batch: output.logits[:, :1]), r"Its shape is \(3, 1\)"),
    ],
)
def test_a_term_that_would_replace_another_or_count_many_times_is_refused(term, message):
    network = Network(ModelConfig(n_prototypes=4), 2, 8)
    batch = Batch(jnp.ones((3, 2, 8)), jnp.ones(3, int), jnp.zeros(3, int), jnp.ones(3))
    loss = functools.partial(total_loss, Objective(network, own_terms=(term,)))
    with pytest.raises(ProtoLensError, match=message):
        jax.eval_shape(loss, param_shapes(network), batch)


def test_a_subclass_keeps_its_parents_settings_and_needs_its_own_name():
    class Shorter(PaperRecipe):
        name = "shorter"
        settings = {"train.epochs": 5}  # noqa: RUF012

    assert Shorter.settings == {**PaperRecipe.settings, "train.epochs": 5}
    assert PaperRecipe.settings["train.epochs"] == 25
    with pytest.raises(TypeError, match="needs a `name` of its own"):
        type("Nameless", (DefaultRecipe,), {})


def test_a_recipe_may_read_a_setting_that_its_network_ignores(monkeypatch):
    monkeypatch.setitem(RECIPES, "third", ThirdRecipe())
    with pytest.raises(ProtoLensError, match="would change nothing in the 'third' recipe"):
        configure("third", {"loss.diversity": 0.5})
    monkeypatch.setattr(ThirdRecipe, "also_reads", ("loss.diversity",))
    assert configure("third", {"loss.diversity": 0.5})[1].loss.diversity == 0.5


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
