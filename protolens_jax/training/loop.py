"""Epochs of steps, with alignment, validation and checkpoints between them."""

import functools
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from protolens_jax.data.batches import (
    Planned,
    bucket,
    plan_epoch,
    plan_epoch_of_tokens,
    prefetched,
    with_few_token_shapes,
    with_few_window_shapes,
)
from protolens_jax.data.devices import COMPILER_OPTIONS
from protolens_jax.data.splits import Examples
from protolens_jax.encoders.base import Rows
from protolens_jax.inference.networks import in_tokens, read_batch
from protolens_jax.model.paper import PaperNetwork
from protolens_jax.runtime.errors import ProtoLensError, StoppedError
from protolens_jax.runtime.heads import Linear
from protolens_jax.runtime.score import Space
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.ragged import padded
from protolens_jax.training.alignment import align_on_devices, assign, realigned
from protolens_jax.training.progress import Monitor, Progress
from protolens_jax.training.step import (
    Batch,
    Objective,
    TrainState,
    init_state,
    make_optimiser,
    rate_factor,
    train_step,
)
from protolens_jax.training.task import Task

_STEPS_PER_REPORT = 10
"""Reading a loss waits for the device, so it is done for this many steps at once."""
_BRIER_NOISE = 0.15
"""Two epochs' Brier scores differ by chance by about this, divided by the root of the validation rows.

The default network goes on improving as the learning rate falls, so an earlier epoch must win by more than that.
"""
_ROWS_FOR_THE_WEIGHTS = 1024
"""An epoch that trains only the mixture and the weights takes this many rows. More move those no further."""
_SHORT_ENOUGH = 0.75
"""Such an epoch leaves out texts above this quantile of length, rounded up, so that it compiles for one shape."""
_COMPILATION_COST = 1.5e8
"""Compiling a step for one more shape takes about as long as training on this many embedding values."""


# The loop never looks at an old state again, so its memory can hold the new one.
@functools.partial(jax.jit, static_argnums=(0, 1, 5), donate_argnums=2, compiler_options=COMPILER_OPTIONS)
def _step_in_place(
    objective: Objective, optimiser: Any, state: TrainState, batch: Batch, rate: Any, copied: Any
) -> Any:
    """Run `train_step`, and keep its results copied to every device. Split anchors would otherwise split the
    prototypes.
    """
    after, terms = train_step(objective, optimiser, state, batch, rate)
    after, terms = jax.lax.with_sharding_constraint((after._replace(anchors=None), terms), copied)
    return after._replace(anchors=state.anchors), terms


class Loop:
    """Trains from where `progress` stands, and keeps it up to date."""

    def __init__(self, task: Task, progress: Progress, monitor: Monitor) -> None:
        self._task, self._progress, self._monitor = task, progress, monitor
        config, extra = task.config, task.extensions.extra_loss
        self._objective = Objective(task.network, config.loss, extra, config.train.accumulate, task.targets)
        self._optimiser = make_optimiser(config, task.targets)
        self._phrases = task.encoder.read_phrases(progress.candidates.phrases)
        sizes, self._in_tokens = task.train_rows.sizes, in_tokens(task.network, task.train_rows)
        spare = _COMPILATION_COST / (task.network.dim * config.train.epochs)
        self._sizes = with_few_token_shapes(sizes) if self._in_tokens else with_few_window_shapes(sizes, spare)
        self._places = np.arange(len(sizes))
        if task.is_default_network and task.freezes_class_mlp:
            longest = bucket(np.quantile(sizes[:, 0], _SHORT_ENOUGH, method="higher").clip(2))
            self._places, self._sizes = np.flatnonzero(sizes[:, 0] <= longest), np.full_like(sizes, longest)
        self._state = self._first_state()
        self._set_anchors(progress.chosen)

    def _first_state(self) -> TrainState:
        task, progress = self._task, self._progress
        key, signs = jax.random.PRNGKey(task.config.train.seed), task.signs(progress.owners)
        params, kept = progress.params | task.frozen, {}
        if task.freezes_class_mlp:
            kept = {name: params.pop(name) for name in ("leaning", "prototypes") if name in params}
        begin = functools.partial(init_state, optimizer=self._optimiser, train_encoder=not task.frozen)
        state = jax.jit(begin)(params, key=key, signs=signs)
        state = state._replace(frozen=state.frozen | kept, step=np.int32(progress.step))
        if progress.opt_state is not None:
            state = state._replace(
                opt_state=jax.tree.unflatten(jax.tree.structure(state.opt_state), progress.opt_state)
            )
        # Copies, because a step gives up its input's memory.
        copied: TrainState = task.devices.replicate(jax.tree.map(np.array, state))
        return copied

    def run(self) -> None:
        config, progress = self._task.config.train, self._progress
        self._monitor.begin(progress.step, sum(len(self._plan(epoch)) for epoch in range(config.epochs)))
        try:
            while progress.epoch < config.epochs:
                self._run_steps(self._plan(progress.epoch))
                self._end_epoch()
                self._save(stop=self._stop_requested())
        finally:
            self._monitor.end()

    def _plan(self, epoch: int) -> list[Planned]:
        task, config, places = self._task, self._task.config.train, self._places
        rng = np.random.default_rng([config.seed, epoch])
        if task.is_default_network and task.freezes_class_mlp:
            places = rng.permutation(places)[: max(_ROWS_FOR_THE_WEIGHTS, 32 * config.batch_size)]
        plan = plan_epoch_of_tokens if self._in_tokens else plan_epoch
        found = plan(self._sizes[places], config.batch_size, task.devices.count * config.accumulate, rng)
        return [Planned(places[indices], shape) for indices, shape in found]

    def _loader(self, rows: Rows, examples: Examples) -> Callable[[Planned], Batch]:
        weights = examples.row_weights(self._task.class_weights).astype(np.float32)

        def read(shape: tuple[int, ...], indices: np.ndarray, size: int) -> Batch:
            labels: Any = padded(examples.labels[indices], size)
            own: Any = (*read_batch(rows, shape, indices, size), labels, padded(weights[indices], size))
            return Batch(*own)

        return lambda one: self._task.devices.load(one.indices, one.shape[0], functools.partial(read, one.shape))

    def _step(self, batch: Batch, rate: float) -> Any:
        self._state, terms = _step_in_place(
            self._objective, self._optimiser, self._state, batch, np.float32(rate), self._task.devices.copied
        )
        return terms

    def _run_steps(self, plan: list[Planned]) -> None:
        config, progress = self._task.config.train, self._progress
        unread: list[tuple[int, Mapping[str, Any]]] = []
        began = ready = time.perf_counter()
        waited = 0.0
        for batch in prefetched(self._loader(self._task.train_rows, self._task.train), plan[progress.batch :], depth=4):
            # Steps run behind this loop. While the last one is still running, a wait here costs nothing.
            if not unread or unread[-1][1]["loss"].is_ready():
                waited += time.perf_counter() - ready
            terms = self._step(batch, rate_factor(config, progress.epoch + (progress.batch + 0.5) / len(plan)))
            unread.append((len(plan[progress.batch].indices), terms))
            progress.step += 1
            progress.batch += 1
            last, due = progress.batch == len(plan), progress.step % config.checkpoint_every == 0
            if last or due or progress.step % _STEPS_PER_REPORT == 0:
                self._report(unread, began, waited)
                if not last and ((stop := self._stop_requested()) or due):
                    self._save(stop=stop)
                unread, began, waited = [], time.perf_counter(), 0.0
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
        params = {
            name: x for name, x in (self._state.frozen | self._state.params).items() if name not in self._task.frozen
        }
        copies: Params = jax.tree.map(np.array, params)
        self._require_finite(sum(float(x.sum()) for x in jax.tree.leaves(copies)))
        return copies

    def _set_anchors(self, chosen: np.ndarray) -> None:
        """Tie each prototype to its candidate. Where the vectors are fixed, it is simply set to that one's."""
        task = self._task
        if task.freezes_class_mlp:
            fixed = {"prototypes": task.devices.replicate(self._fixed_vectors[chosen])}
            self._state = self._state._replace(frozen=self._state.frozen | fixed)
        else:
            self._state = self._state._replace(anchors=task.anchor_inputs(self._phrases, chosen))

    def _vectors(self, params: Params) -> np.ndarray:
        vectors = self._task.embed(params, self._phrases)
        candidates = self._progress.candidates
        return self._task.as_prototypes(params, vectors, candidates.labels, candidates.typed)

    @functools.cached_property
    def _fixed_vectors(self) -> np.ndarray:
        return self._vectors(self._progress.params)

    def _aligned(self, params: Params) -> np.ndarray:
        """Align, and return the prototypes that the model would have if training finished here."""
        task, progress, config = self._task, self._progress, self._task.config.align
        vectors = self._fixed_vectors if task.freezes_class_mlp else self._vectors(params)
        if task.network.prototypes_are_phrases:
            final = vectors[progress.chosen]
            if config.enabled and progress.epoch + 1 < task.config.train.epochs:  # The weights must follow.
                subjects = Space().subjects(vectors, params)
                moved = realigned(progress.chosen, vectors, subjects, progress.candidates, config)
                progress.chosen = task.devices.from_process_0(moved)
        else:
            aligned = (
                align_on_devices(params["prototypes"], vectors, config) if config.enabled else params["prototypes"]
            )
            progress.chosen = assign(params["prototypes"], progress.owners, vectors, progress.candidates)
            on_devices = {"prototypes": task.devices.replicate(np.array(aligned))}
            self._state = self._state._replace(params=self._state.params | on_devices)
            final = vectors[progress.chosen] if config.snap else aligned
        self._set_anchors(progress.chosen)
        return final

    def _end_epoch(self) -> None:
        task, progress, params = self._task, self._progress, self._host_params()
        params["prototypes"] = self._aligned(params)
        logits = Linear.of(params).logits(task.scorer(params).scores(task.validation_rows))
        record = {name: total / progress.sums["texts"] for name, total in progress.sums.items() if name != "texts"}
        record |= {
            "epoch": progress.epoch + 1,
            "validation_accuracy": float(task.targets.correct(logits, task.validation.labels).mean()),
            "validation_brier": task.targets.brier(
                logits, task.validation.labels, task.validation.row_weights(task.class_weights)
            ),
        }
        slack = 0.0 if isinstance(task.network, PaperNetwork) else _BRIER_NOISE / len(task.validation) ** 0.5
        if all(record["validation_brier"] < earlier["validation_brier"] + slack for earlier in progress.history):
            progress.best, progress.best_epoch = params, progress.epoch + 1
        progress.history.append(record)
        progress.epoch, progress.batch, progress.sums = progress.epoch + 1, 0, {}
        self._monitor.epoch_done(progress.step, record)

    def _stop_requested(self) -> bool:
        return bool(self._task.devices.gather(np.array(self._monitor.stop_requested())).any())

    def _save(self, *, stop: bool) -> None:
        self._progress.params = self._host_params()
        self._progress.opt_state = [np.array(x) for x in jax.tree.leaves(self._state.opt_state)]
        self._monitor.save(self._progress)
        if stop:
            raise StoppedError(f"Stopped at step {self._progress.step}. The same command goes on from there.")


def train_epochs(task: Task, progress: Progress, monitor: Monitor) -> None:
    """Bring `progress` to the last epoch. With five folds there are no epochs, since no rows could judge them."""
    if progress.epoch < task.config.train.epochs:
        Loop(task, progress, monitor).run()
