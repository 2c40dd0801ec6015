"""Epochs of steps, with alignment, validation and checkpoints between them."""

import functools
import math
import time
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from protolens_jax.data.batches import Planned
from protolens_jax.data.devices import COMPILER_OPTIONS
from protolens_jax.data.prefetching import prefetched
from protolens_jax.inference.scorers import read_batch
from protolens_jax.runtime.errors import ProtoLensError, StoppedError
from protolens_jax.runtime.heads import Linear
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.ragged import padded
from protolens_jax.training.monitor import Monitor
from protolens_jax.training.optimiser import make_optimiser, rate_factor
from protolens_jax.training.progress import Progress
from protolens_jax.training.recipe import Recipe
from protolens_jax.training.step import Batch, Objective, TrainState, init_state, train_step
from protolens_jax.training.task import Task

_STEPS_PER_REPORT = 10
"""Reading a loss waits for the device, so it is done for this many steps at once."""

_init_state = jax.jit(init_state, static_argnames=("optimizer", "train_encoder"))


# The loop never looks at an old state again, so its memory can hold the new one.
@functools.partial(jax.jit, static_argnums=(0, 1, 6), donate_argnums=2, compiler_options=COMPILER_OPTIONS)
def _step_in_place(
    objective: Objective, optimiser: Any, state: TrainState, anchors: Any, batch: Batch, rate: Any, copied: Any
) -> Any:
    """Run `train_step`, and keep its results copied to every device.

    Anchors that are split over the devices would otherwise split the prototypes. The anchors are not returned,
    since they could come back with another sharding, for which the step would be compiled again.
    """
    after, terms = train_step(objective, optimiser, state._replace(anchors=anchors), batch, rate)
    return jax.lax.with_sharding_constraint((after._replace(anchors=None), terms), copied)


class Loop:
    """Trains from where `progress` stands, and keeps it up to date."""

    def __init__(self, recipe: Recipe, task: Task, progress: Progress, monitor: Monitor) -> None:
        self._recipe = recipe
        self._task = task
        self._progress = progress
        self._monitor = monitor
        self._objective = Objective(
            network=task.network_with(len(progress.owners)),
            weights=task.config.loss,
            extra=task.extensions.extra_loss,
            accumulate=task.config.train.accumulate,
            targets=task.targets,
            own_terms=recipe.own_terms(task.config),
        )
        self._optimiser = make_optimiser(task.config, task.targets, recipe.relative_rates)
        self._plan = recipe.plan_epochs(task)
        self._row_weights = task.train.row_weights(task.class_weights).astype(np.float32)
        self._candidates = task.encoder.read_phrases(progress.candidates.phrases)
        self._state = self._first_state()
        self._anchors = self._read_anchors()

    def _first_state(self) -> TrainState:
        task = self._task
        progress = self._progress
        params = progress.params | task.frozen
        fixed = {name: params.pop(name) for name in self._recipe.fixed_parameters(task) if name in params}
        key = jax.random.PRNGKey(task.config.train.seed)
        signs = task.signs(progress.owners)
        state = _init_state(params, self._optimiser, key, signs=signs, train_encoder=not task.frozen)
        state = state._replace(frozen=state.frozen | fixed, step=np.int32(progress.step))
        if progress.opt_state is not None:
            opt_state = jax.tree.unflatten(jax.tree.structure(state.opt_state), progress.opt_state)
            state = state._replace(opt_state=opt_state)
        # Copies, because a step gives up its input's memory.
        copied: TrainState = task.devices.replicate(jax.tree.map(np.array, state))
        return copied

    def _read_anchors(self) -> Any:
        """Give each prototype's phrase for the steps to embed, unless the prototypes are fixed."""
        if "prototypes" not in self._state.params:
            return None
        return self._task.anchor_inputs(self._candidates, self._progress.chosen)

    def _set_prototypes(self, prototypes: np.ndarray) -> None:
        state = self._state
        moved = {"prototypes": self._task.devices.replicate(np.array(prototypes))}
        if "prototypes" in state.params:
            self._state = state._replace(params=state.params | moved)
        else:
            self._state = state._replace(frozen=state.frozen | moved)

    def run(self) -> None:
        progress = self._progress
        n_epochs = self._task.config.train.epochs
        self._monitor.begin(progress.step, sum(len(self._plan(epoch)) for epoch in range(n_epochs)))
        try:
            while progress.epoch < n_epochs:
                self._run_steps(self._plan(progress.epoch))
                params = self._align()
                self._end_epoch(params)
                self._save(stop=self._stop_requested())
        finally:
            self._monitor.end()

    def _step(self, batch: Batch, rate: float) -> Any:
        copied = self._task.devices.copied
        self._state, terms = _step_in_place(
            self._objective, self._optimiser, self._state, self._anchors, batch, np.float32(rate), copied
        )
        return terms

    def _load_batch(self, planned: Planned) -> Batch:
        task = self._task

        def read(indices: np.ndarray, size: int) -> Batch:
            inputs, counts = read_batch(task.train_rows, planned.shape, indices, size)
            labels = padded(task.train.labels[indices], size)
            weights = padded(self._row_weights[indices], size)
            return Batch._make([inputs, counts, labels, weights])

        batch: Batch = task.devices.load(planned.indices, planned.shape[0], read)
        return batch

    def _run_steps(self, plan: list[Planned]) -> None:
        config = self._task.config.train
        progress = self._progress
        unread: list[tuple[int, Mapping[str, Any]]] = []
        began = ready = time.perf_counter()
        waited = 0.0
        for batch in prefetched(self._load_batch, plan[progress.batch :], depth=4):
            # Steps run behind this loop. While the last one is still running, a wait here costs nothing.
            if not unread or unread[-1][1]["loss"].is_ready():
                waited += time.perf_counter() - ready
            epochs_done = progress.epoch + (progress.batch + 0.5) / len(plan)
            terms = self._step(batch, rate_factor(config, epochs_done))
            unread.append((len(plan[progress.batch].indices), terms))
            progress.step += 1
            progress.batch += 1

            is_last = progress.batch == len(plan)
            is_checkpoint_due = progress.step % config.checkpoint_every == 0
            if is_last or is_checkpoint_due or progress.step % _STEPS_PER_REPORT == 0:
                self._report(unread, began, waited)
                if not is_last:  # The end of an epoch saves anyway.
                    stop = self._stop_requested()
                    if stop or is_checkpoint_due:
                        self._save(stop=stop)
                unread = []
                began = time.perf_counter()
                waited = 0.0
            ready = time.perf_counter()

    def _report(self, unread: list[tuple[int, Mapping[str, Any]]], began: float, waited: float) -> None:
        progress = self._progress
        for texts, terms in jax.device_get(unread):
            self._require_finite(terms["loss"])
            for name, value in {"texts": 1.0, **terms}.items():
                progress.sums[name] = progress.sums.get(name, 0.0) + texts * float(value)
        seconds = time.perf_counter() - began
        speed = {"texts_per_second": sum(texts for texts, _ in unread) / seconds, "input_wait": waited / seconds}
        self._monitor.steps_done(progress.step, {name: float(value) for name, value in terms.items()} | speed)

    def _require_finite(self, value: float) -> None:
        if not math.isfinite(value):
            raise ProtoLensError(
                f"Training stopped by step {self._progress.step}: the loss is no longer finite. "
                "Try a lower train.learning_rate."
            )

    def _host_params(self) -> Params:
        everything = self._state.frozen | self._state.params
        params = {name: value for name, value in everything.items() if name not in self._task.frozen}
        copies: Params = jax.tree.map(np.array, params)
        self._require_finite(sum(float(x.sum()) for x in jax.tree.leaves(copies)))
        return copies

    def _align(self) -> Params:
        """Align the prototypes, and give the parameters that the model would have if training ended here."""
        params = self._host_params()
        alignment = self._recipe.align(self._task, self._progress, params, self._candidates)
        self._progress.chosen = alignment.chosen
        self._set_prototypes(alignment.to_train)
        self._anchors = self._read_anchors()
        return params | {"prototypes": alignment.final}

    def _end_epoch(self, params: Params) -> None:
        """Score `params` on the validation rows, and keep them if they are the best so far."""
        task = self._task
        progress = self._progress
        labels = task.validation.labels
        logits = Linear.of(params).logits(task.scorer(params).scores(task.validation_rows))
        brier = task.targets.brier(logits, labels, task.validation.row_weights(task.class_weights))
        progress.epoch += 1
        if all(brier < earlier["validation_brier"] for earlier in progress.history):
            progress.best = params
            progress.best_epoch = progress.epoch

        record = {name: total / progress.sums["texts"] for name, total in progress.sums.items() if name != "texts"}
        record["epoch"] = progress.epoch
        record["validation_accuracy"] = float(task.targets.correct(logits, labels).mean())
        record["validation_brier"] = brier
        progress.history.append(record)
        progress.batch = 0
        progress.sums = {}
        self._monitor.epoch_done(progress.step, record)

    def _stop_requested(self) -> bool:
        return bool(self._task.devices.gather(np.array(self._monitor.stop_requested())).any())

    def _save(self, *, stop: bool) -> None:
        self._progress.params = self._host_params()
        self._progress.opt_state = [np.array(x) for x in jax.tree.leaves(self._state.opt_state)]
        self._monitor.save(self._progress)
        if stop:
            raise StoppedError(f"Stopped at step {self._progress.step}. The same command goes on from there.")


def train_epochs(recipe: Recipe, task: Task, progress: Progress, monitor: Monitor) -> None:
    """Bring `progress` to the last epoch. With five folds there are no epochs, since no rows could judge them."""
    if progress.epoch < task.config.train.epochs:
        Loop(recipe, task, progress, monitor).run()
