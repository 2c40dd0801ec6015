"""Run one experiment: train its model, and measure it on the test rows."""

import runpy
from typing import Any

import numpy as np
from harness import ROOT, tfidf
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from protolens_jax.config.config import Config
from protolens_jax.data.devices import Devices
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.inference.extension_files import extensions_in
from protolens_jax.inference.extensions import BUILT_IN, Extensions
from protolens_jax.inference.predictors import explainer_of, predictor_of
from protolens_jax.recipes.choosing import configure
from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.runtime.model import Model
from protolens_jax.training.calibration import validation_metrics
from protolens_jax.training.labelled import fit_labelled
from protolens_jax.training.recipe import Recipe
from protolens_jax.training.windows import text_vectors
from reproduction.data import Rows
from reproduction.plan import Experiment

Figures = dict[str, Any]

_EXAMPLE_OF = {"prosenet": "prosenet.py", "protorynet": "protorynet.py", "mpnet": "prosenet.py"}
"""The baselines are the files in `examples/`. MPNet alone reads a text as ProSeNet does."""
_EXPLAINED = 200
"""The words in a reason are counted on this many test texts."""


def configure_experiment(experiment: Experiment) -> tuple[Recipe, Config, Extensions]:
    """Choose the recipe, its settings and any network, as `train.py` would from its flags."""
    recipe_name = experiment.model
    extensions = BUILT_IN
    if experiment.model in _EXAMPLE_OF:
        file = ROOT / "examples" / _EXAMPLE_OF[experiment.model]
        extensions = extensions_in(runpy.run_path(str(file)), file)
        recipe_name = "paper"
    settings = {"train.seed": experiment.seed, **dict(experiment.settings)}
    recipe, config = configure(recipe_name, settings, extensions=extensions)
    return recipe, config, extensions


def _score_bag_of_words(rows: Rows) -> Figures:
    model = tfidf().fit(list(rows.train.texts), rows.train.labels)
    return {"accuracy": model.score(list(rows.test.texts), rows.test.labels)}


def _score_mpnet(experiment: Experiment, rows: Rows) -> Figures:
    """Fit a logistic regression to the frozen encoder's vectors, with a penalty that five folds choose."""
    _, config, extensions = configure_experiment(experiment)
    pretrained = load_pretrained(config.encoder.name, dtype=config.encoder.dtype)
    encoder = VectorEncoder(extensions.cutter(config), pretrained).cached("", progress=True)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
    search = GridSearchCV(pipeline, {"logisticregression__C": np.logspace(-4, 0, 9)}, scoring="neg_log_loss")
    search.fit(text_vectors(encoder, rows.train.texts, Devices()), rows.train.labels)
    answers = search.predict(text_vectors(encoder, rows.test.texts, Devices()))
    return {"accuracy": float(np.mean(answers == rows.test.labels)), "dtype": pretrained.dtype}


def _describe_prototypes(model: Model) -> Figures:
    """Measure what the alignment and the diversity loss are for."""
    vectors = normalised(model.params["prototypes"])
    between = (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
    return {
        "prototypes": len(vectors),
        "cosine_to_phrase": float(np.mean([prototype.examples[0].similarity for prototype in model.prototypes])),
        "cosine_between": float(between.mean()),
    }


def _score_prototype_model(experiment: Experiment, rows: Rows) -> Figures:
    recipe, config, extensions = configure_experiment(experiment)
    fitted = fit_labelled(
        recipe, config, rows.train.texts, rows.train.labels.tolist(),
        extensions=extensions, verbose=True, show_notices=False,
    )  # fmt: skip
    model = fitted.model
    predictor = predictor_of(model, cached=True, progress=True)
    is_right = model.targets.correct(predictor.logits(rows.test.texts), rows.test.labels)

    explanations = explainer_of(predictor)(list(rows.test.texts[:_EXPLAINED]), key_words=False)
    words = [len(reason.text.split()) for explanation in explanations for reason in explanation.reasons]
    return {
        "accuracy": float(is_right.mean()),
        "validation_accuracy": validation_metrics(model)["accuracy"],
        "words_in_a_reason": sum(words) / max(len(words), 1),
        **_describe_prototypes(model),
        "dtype": model.settings["encoder.dtype"],
    }


def run_experiment(experiment: Experiment, rows: Rows) -> Figures:
    if experiment.model == "bag of words":
        figures = _score_bag_of_words(rows)
    elif experiment.model == "mpnet":
        figures = _score_mpnet(experiment, rows)
    else:
        figures = _score_prototype_model(experiment, rows)
    rounded = {name: round(value, 5) if isinstance(value, float) else value for name, value in figures.items()}
    return rounded | {"train_rows": len(rows.train), "test_rows": len(rows.test)}
