"""Epochs of steps, with alignment, validation and checkpoints between them."""

import functools
import math
import time
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from protolens_jax.data.batches import Planned, lengthened, plan_epoch, prefetched
from protolens_jax.data.token_batches import by_rung, plan_epoch_of_tokens
from protolens_jax.devices import COMPILER_OPTIONS
from protolens_jax.model.paper import PaperNetwork
from protolens_jax.runtime.errors import ProtoLensError, StoppedError
from protolens_jax.runtime.heads import Linear
from protolens_jax.runtime.tensors import Params
from protolens_jax.scoring import in_tokens, read_batch
from protolens_jax.text.ragged import padded
from protolens_jax.training.anchors import align_on_devices, assign
from protolens_jax.training.monitor import Monitor
from protolens_jax.training.optimiser import make_optimiser, rate_factor
from protolens_jax.training.progress import Progress
from protolens_jax.training.step import Batch, Objective, TrainState, init_state, train_step
from protolens_jax.training.task import Task

_STEPS_PER_REPORT = 10
"""Reading a loss waits for the device, so it is done for several steps at once."""
_BRIER_NOISE = 0.15
"""Over the root of the validation rows, about how far two epochs' Brier scores differ by chance.

Competing prototypes go on improving as the learning rate falls, so an earlier epoch must win by more than that.
"""
_COMPILATION_COST = 1.5e8
"""Compiling a step for one more shape takes about as long as training on this many embedding values."""


# The loop never looks at an old state again, so its memory can hold the new one.
@functools.partial(jax.jit, static_argnums=(0, 1, 5), donate_argnums=2, compiler_options=COMPILER_OPTIONS)
def _step_in_place(
    objective: Objective, optimiser: Any, state: TrainState, batch: Batch, rate: Any, copied: Any
) -> Any:
    """Anchors may be split over the devices, and the compiler would then split the prototypes too."""
    after, terms = train_step(objective, optimiser, state, batch, rate)
    after, terms = jax.lax.with_sharding_constraint((after._replace(anchors=None), terms), copied)
    return after._replace(anchors=state.anchors), terms


class Loop:
    """Trains on from `progress`, which it keeps up to date."""

    def __init__(self, task: Task, progress: Progress, monitor: Monitor) -> None:
        self._task, self._progress, self._monitor = task, progress, monitor
        config, extra, frozen = task.config, task.extensions.extra_loss, task.frozen
        self._objective = Objective(task.network, config.loss, extra, config.train.accumulate, task.targets)
        self._optimiser = make_optimiser(config, task.targets)
        self._phrases = task.encoder.read_phrases(progress.candidates.phrases)
        sizes, self._in_tokens = task.train_rows.sizes, in_tokens(task.network, task.train_rows)
        spare = _COMPILATION_COST / (task.network.dim * config.train.epochs)
        self._sizes = by_rung(sizes) if self._in_tokens else lengthened(sizes, spare)
        self._weights = task.train.row_weights(task.class_weights).astype(np.float32)
        key = jax.random.PRNGKey(config.train.seed)
        state = init_state(
            progress.params | frozen, self._optimiser, key, signs=task.signs(progress.owners), train_encoder=not frozen
        )
        if progress.opt_state is not None:
            layout: Any = jax.tree.structure(state.opt_state)
            # A checkpoint may end with the counter of a word table's optimiser, though its encoder has no table.
            state = state._replace(opt_state=jax.tree.unflatten(layout, progress.opt_state[: layout.num_leaves]))
        # Copies, because a step gives up its input's memory.
        self._state = task.devices.replicate(jax.tree.map(np.array, state._replace(step=state.step + progress.step)))
        self._set_anchors()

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
        config = self._task.config.train
        rng = np.random.default_rng([config.seed, epoch])
        plan = plan_epoch_of_tokens if self._in_tokens else plan_epoch
        return plan(self._sizes, config.batch_size, self._task.devices.count * config.accumulate, rng)

    def _load(self, planned: Planned) -> Batch:
        return self._task.devices.load(planned.indices, planned.shape[0], functools.partial(self._read, planned.shape))

    def _read(self, shape: tuple[int, ...], indices: np.ndarray, rows: int) -> Batch:
        labels = self._task.train.labels[indices].astype(np.int32)
        weights = self._weights[indices]
        inputs, counts = read_batch(self._task.train_rows, shape, indices, rows)
        return Batch(inputs, counts, padded(labels, rows), padded(weights, rows))  # type: ignore[arg-type]

    def _run_steps(self, plan: list[Planned]) -> None:
        config, progress = self._task.config.train, self._progress
        unread: list[tuple[int, Mapping[str, Any]]] = []
        began = ready = time.perf_counter()
        waited = 0.0
        for batch in prefetched(self._load, plan[progress.batch :], depth=4):
            # Steps run behind this loop. While the last one is still running, a wait here costs nothing.
            if not unread or unread[-1][1]["loss"].is_ready():
                waited += time.perf_counter() - ready
            rate = np.float32(rate_factor(config, progress.epoch + (progress.batch + 0.5) / len(plan)))
            self._state, terms = _step_in_place(
                self._objective, self._optimiser, self._state, batch, rate, self._task.devices.copied
            )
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

    def _set_anchors(self) -> None:
        self._state = self._state._replace(anchors=self._task.anchor_inputs(self._phrases, self._progress.chosen))

    def _end_epoch(self) -> None:
        """Align, then validate the model as it would be if training finished here."""
        task, progress, config = self._task, self._progress, self._task.config.align
        params = self._host_params()
        vectors = task.embed(params, self._phrases)
        trained = params["prototypes"]
        aligned = align_on_devices(trained, vectors, config) if config.enabled else trained
        progress.chosen = assign(trained, progress.owners, vectors, progress.candidates)
        self._state = self._state._replace(
            params=self._state.params | {"prototypes": task.devices.replicate(np.array(aligned))}
        )
        self._set_anchors()

        params["prototypes"] = vectors[progress.chosen] if config.snap else aligned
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
