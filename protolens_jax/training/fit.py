"""The stages of training, in order. They are the same for every recipe, kind of label and number of rows.

`labelled.py` leads here from a table of texts, and `runs/run.py` from a run of `train.py`.
"""

from protolens_jax.training.finish import finish_model
from protolens_jax.training.fitted import Fitted
from protolens_jax.training.folds import guess_and_fold
from protolens_jax.training.loop import train_epochs
from protolens_jax.training.monitor import Monitor
from protolens_jax.training.recipe import Recipe
from protolens_jax.training.setup import Setup
from protolens_jax.training.task import encode_task


def _tune_encoder(recipe: Recipe, setup: Setup, monitor: Monitor) -> Setup:
    tuned = recipe.tune_encoder(setup, progress=monitor.verbose)
    if tuned is not setup:
        monitor.save_encoder(tuned)
    return tuned


def fit(recipe: Recipe, setup: Setup, monitor: Monitor) -> Fitted:
    """Train, or go on from where `monitor` says that an attempt stopped."""
    setup = monitor.restore_encoder(setup) or _tune_encoder(recipe, setup, monitor)
    encoder = setup.make_encoder(progress=monitor.verbose)
    setup, folds = guess_and_fold(setup, encoder)
    task = encode_task(setup, encoder, recipe.network, verbose=monitor.verbose)
    monitor.stopwatch.lap("encoding")

    with monitor.stage("Choosing prototypes"):
        progress = monitor.restore() or recipe.start(task)
    monitor.stopwatch.lap("starting")

    train_epochs(recipe, task, progress, monitor)
    monitor.stopwatch.lap("epochs")

    with monitor.stage("Finishing the model"):
        fitted = finish_model(recipe, task, progress, folds)
        model = recipe.learn_held_out_rows(task, fitted.model)
    monitor.stopwatch.lap("finishing")
    return fitted._replace(model=model)
