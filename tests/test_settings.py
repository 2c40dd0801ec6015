"""Recipes, the user's own settings over them, retired settings, and notices."""

import itertools
import re

import numpy as np
import pytest
from synthetic import ROOT, planted

from protolens_jax import ProtoLensClassifier, ProtoLensError, ProtoLensWarning
from protolens_jax.cli.train_script import train_main
from protolens_jax.cli.user_files import read_preset
from protolens_jax.config.config import Config, Defaults
from protolens_jax.config.settings import SETTINGS
from protolens_jax.data.splits import Examples
from protolens_jax.recipes.choosing import RECIPES, configure
from protolens_jax.recipes.default import DefaultRecipe
from protolens_jax.recipes.paper import PaperRecipe, _choose_prototype_count
from protolens_jax.runtime.targets import ONE_LABEL
from protolens_jax.text.cutter import Cutter
from protolens_jax.training.preparing import fill_in_epochs

TEXTS = planted(30, seed=5)[0]
LIGHT_KIND = {"encoder.kind": "light"}
PAPER = Defaults(PaperRecipe.settings)


def configure_preset(choice, *layers):
    preset = read_preset(str(choice))
    return configure(preset.recipe, preset.settings, *layers)


def test_the_users_settings_come_last_in_any_order():
    own = {"windows.length": 8, "train.epochs": 2}
    configs = {Config().updated(*layers) for layers in itertools.permutations([own, PAPER, LIGHT_KIND])}
    (config,) = configs
    assert (config.windows.length, config.train.epochs, config.model.score, config.model.ramp) == (8, 2, "rms", 3)
    assert Config().updated(own).updated(LIGHT_KIND).windows.length == 8


@pytest.mark.parametrize(
    ("changes", "notice"),
    [
        ({"model.tree_depth": 3}, "without model.head=tree"),
        ({"encoder.learning_rate": 1e-3}, "without encoder.fine_tune"),
        ({"windows.stride": 2, "windows.tight": False}, "windows.tight has no effect on sliding windows"),
        ({"model.dropout": 0.3, "model.adapter": False}, "without model.adapter"),
        ({"data.max_test": 5}, "outside train.py"),
    ],
)
def test_a_setting_with_no_effect_gets_one_notice(changes, notice):
    with pytest.warns(ProtoLensWarning, match=notice) as caught:
        ProtoLensClassifier(settings=changes)._configure()[1]
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("recipe", "changes", "message"),
    [
        (None, {"loss.diversity": 0}, "loss.diversity would change nothing in the 'default' recipe"),
        (None, {"model.cutoff": 0.3, "align.snap": False}, "model.cutoff, align.snap would change nothing"),
        ("paper", {"model.match_threshold": 0.5}, "in the 'paper' recipe"),
        (None, {"model.score": "rms", "encoder.tuned_layers": 1}, "in the 'paper' recipe"),
    ],
)
def test_a_setting_that_the_recipe_ignores_is_refused_before_any_work(recipe, changes, message):
    with pytest.raises(ProtoLensError, match=message):
        ProtoLensClassifier(recipe=recipe, settings=changes).fit([], [])


def test_a_run_with_a_setting_that_its_recipe_ignores_is_refused(tmp_path, capsys):
    flags = [f"--config={ROOT / 'configs' / 'hotel.py'}", f"--workdir={tmp_path / 'run'}", "--config.loss.diversity=0"]
    assert train_main(flags) == 1
    assert "loss.diversity would change nothing" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_the_docs_list_the_settings_that_each_recipe_ignores():
    page = (ROOT / "docs" / "configuration.md").read_text()
    for recipe in RECIPES.values():
        (row,) = (line for line in page.splitlines() if line.startswith(f"| `{recipe.name}` | "))
        assert set(re.findall(r"`(\w+\.\w+)`", row.split("|")[-2])) == {
            *recipe.ignored_settings, *recipe.network.ignored_settings,
        }  # fmt: skip


@pytest.mark.parametrize(
    ("preset", "count"), [("imdb", 40), ("amazon", 50), ("yelp", 50), ("hotel", 20), ("ag_news", 30)]
)
def test_the_papers_recipe_takes_each_data_sets_own_k(preset, count):
    _, config = configure_preset(f"{ROOT / 'configs' / preset}.py:paper")
    assert _choose_prototype_count(config, Examples(["text"] * 900, np.arange(900) % 2)) == count


def test_only_sliding_windows_may_be_very_long():
    assert configure("paper", {"windows.length": 300, "windows.stride": 300})[1].windows.length == 300
    with pytest.raises(ProtoLensError, match="at most 64, unless"):
        configure(None, {"windows.length": 65})


def test_a_recipes_own_values_get_no_notice():  # The tests turn notices into errors.
    assert configure("paper", LIGHT_KIND, {"windows.stride": 1})[1].windows.stride == 1
    assert configure(None, Config().flat())[1] == Config()


@pytest.mark.parametrize("preset", sorted((ROOT / "configs").glob("*.py")), ids=lambda path: path.stem)
def test_every_preset_takes_both_variants_and_the_light_flag(preset):
    assert configure_preset(f"{preset}:paper")[1].model.means == "mlp"
    assert configure_preset(preset, LIGHT_KIND)[1].encoder.kind == "light"


def test_every_setting_is_documented():
    page = (ROOT / "docs" / "configuration.md").read_text()
    assert [name for name, field in SETTINGS.items() if f"| `{name}` | `{field.default!r}` |" not in page] == []


@pytest.mark.parametrize(
    ("preset", "changes", "epochs"),
    [
        ("hotel.py", {}, 2),
        ("imdb.py", {"train.epochs": 7}, 7),
        ("imdb.py:paper", {}, 25),
    ],
)
def test_epochs_follow_the_encoder_unless_given(preset, changes, epochs):
    recipe, config = configure_preset(ROOT / "configs" / preset, changes)
    assert fill_in_epochs(recipe, config, Cutter(), Examples(TEXTS, np.arange(30) % 2)).train.epochs == epochs


@pytest.mark.parametrize("preset", sorted((ROOT / "configs").glob("*.py")), ids=lambda path: path.stem)
def test_a_preset_names_data_only(preset):
    assert all(name.startswith("data.") for name in read_preset(str(preset)).settings)


@pytest.mark.parametrize(
    ("words", "changes", "length"),
    [(2, {}, 5), (8, {}, 8), (90, {}, 12), (8, {"windows.length": 3}, 3), (8, {"windows.stride": 9}, 12)],
)
def test_the_window_follows_the_texts(words, changes, length):
    rows = Examples(["road " * words] * 4, np.arange(4) % 2)
    config = Config().updated(changes)
    assert DefaultRecipe().choose_windows(config, rows.texts, 2, ONE_LABEL).windows.length == length


@pytest.mark.parametrize(
    "given", ["encoder.lexicon", "loss.drift", "model.score=matches", "windows.rules=4", "align.sample"]
)
def test_a_retired_setting_is_refused_by_name(given, tmp_path, capsys):
    flag = f"--config.{given}" + "=1" * ("=" not in given)
    assert train_main([f"--config={ROOT / 'configs' / 'hotel.py'}", f"--workdir={tmp_path}", flag]) == 1
    assert given.partition("=")[0] in capsys.readouterr().err
