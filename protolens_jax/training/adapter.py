"""Tune a low-rank adapter (LoRA, Hu et al. 2022) in a transformer's top layers, on the labels of whole texts.

Each window is still encoded alone. The loss is the class MLP's own, and that MLP is first fitted to the frozen encoder,
so the adapter has only to mend what that gets wrong (Kumar et al. 2022). Where the opinion reader guides it, the
reader's own sentences are replayed too. The adapter is then merged into the weights, and costs nothing to run.
"""

import dataclasses
import functools
import hashlib
import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from protolens_jax.config.config import Config
from protolens_jax.config.settings import DistributedConfig
from protolens_jax.data.devices import COMPILER_OPTIONS, Devices, on_cpu
from protolens_jax.data.splits import sample_texts, stratified_sample
from protolens_jax.encoders.cache_location import cache_folder, writable_folder
from protolens_jax.encoders.precision import has_bfloat16_products
from protolens_jax.encoders.top_layers import (
    entering_states,
    lower_layers,
    run_top_layers,
    top_layers,
)
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.inference.extensions import Extensions
from protolens_jax.model.default import Network
from protolens_jax.reader.adapter import draw_adapter, merge_layers
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.targets import Targets
from protolens_jax.runtime.tensors import Params, tensor_bytes
from protolens_jax.runtime.tokenizer import Tokens
from protolens_jax.runtime.transformer import Architecture
from protolens_jax.text.ragged import padded, round_up
from protolens_jax.training import class_mlp
from protolens_jax.training.adapter_batches import (
    LENGTH,
    TOKENS_PER_TEXT,
    WINDOWS_PER_LINE,
    PlannedBatch,
    plan_batches,
    plan_with_replay,
    tokenise_rows,
)
from protolens_jax.training.class_mlp import Fixed, WindowBatch
from protolens_jax.training.replay import replay_sentences
from protolens_jax.training.resuming import file_for, train_resumably
from protolens_jax.training.setup import Setup
from protolens_jax.training.sizing import windows_per_text
from protolens_jax.training.task import encode_task

_RANK = 16
_LINES = 20
"""A batch has this many lines of tokens, which hold about eight reviews."""
_MOST_STEPS_ON_CPU = 2500
"""This bounds the time on a large data set. An accelerator is allowed ten times as many."""
_OWN_TOKENS_PER_STEP = 850
"""A step takes about this many tokens of the texts. The rest are padding, replay and the ends of windows."""
_FORWARD_PASSES_PER_STEP = 5
"""On a CPU, a step takes as long as this many passes through the tuned layers would at its peak speed."""
_FEWEST_ROWS = 1000
"""Fewer rows would give the adapter hardly a hundred steps."""
_PROBED_WINDOWS = 20_000
"""The class MLP is first fitted to about this many windows."""
_BATCHES_AT_ONCE = 64
"""The lower layers run on the windows of this many batches together, which is far faster."""
_RATE = 5e-4
_WARM_UP = 0.05
"""The learning rate rises over this share of the steps, and then falls to zero."""
_OPTIMISER = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(_RATE, b2=0.98, weight_decay=0.05))
_MLP_RATE = 0.2
"""The class MLP goes on learning at this share of the rate."""
_REPLAY_WEIGHT = 0.5
"""The weight of the reader's loss on its own sentences."""
_SMOOTHING = 0.05
"""The label smoothing of that loss, as in the reader's own training."""


class _Inputs(NamedTuple):
    """A batch as arrays.

    Attributes:
        states: Those of its tokens as they leave the frozen layers, [lines, length, D].
        owners: The window of each token.
        texts: The text of each window, and the texts' labels.
        kinds: The kind of each window that is replayed, and -1 for any other.
    """

    states: Any
    owners: Any
    texts: WindowBatch
    kinds: Any


def _replay_loss(embeddings: jax.Array, kinds: jax.Array, reader: Params) -> jax.Array:
    logits = embeddings @ reader["kernel"] + reader["bias"]
    wanted = optax.smooth_labels(jax.nn.one_hot(kinds, logits.shape[1]), _SMOOTHING)
    return jnp.mean(optax.softmax_cross_entropy(logits, wanted), where=kinds >= 0)


@functools.partial(jax.jit, static_argnums=(0, 1, 2), compiler_options=COMPILER_OPTIONS)
def _step(
    architecture: Architecture, dtype: str, targets: Targets, frozen: Any, state: Any, inputs: _Inputs, rate: Any
) -> Any:
    layers, fixed = frozen
    states, owners, batch, kinds = inputs

    def loss(weights: Params) -> jax.Array:
        adapted = [
            layer | {name: layer[name] | factors for name, factors in adapter.items()}
            for layer, adapter in zip(layers, weights["adapters"], strict=True)
        ]
        embeddings = run_top_layers(architecture, dtype, adapted, states, owners, len(batch.texts))
        of_texts = class_mlp.batch_loss(weights["leaning"], batch._replace(embeddings=embeddings), targets, fixed)
        if fixed.reader is None:
            return of_texts
        return of_texts + _REPLAY_WEIGHT * _replay_loss(embeddings, kinds, fixed.reader)

    weights, moments = state
    value, gradients = jax.value_and_grad(loss)(weights)
    updates, moments = _OPTIMISER.update(gradients, moments, weights)
    updates["leaning"] = optax.tree.scale(_MLP_RATE, updates["leaning"])
    return (optax.tree.add_scale(weights, rate, updates), moments), value


def _fit_first_space(setup: Setup, source: Pretrained, progress: bool) -> Params:
    """Fit the class MLP to the frozen encoder's vectors, on a sample of the rows."""
    n_rows = math.ceil(_PROBED_WINDOWS / max(windows_per_text(setup.cutter, setup.train.texts), 1))
    on_a_sample = dataclasses.replace(
        setup,
        config=dataclasses.replace(setup.config, distributed=DistributedConfig()),
        extensions=Extensions(cutter_type=setup.extensions.cutter_type),
        train=stratified_sample(setup.train, n_rows, setup.config.train.seed),
        validation=setup.validation.none(),
    )
    encoder = VectorEncoder(setup.cutter, source).cached(setup.config.encoder.cache_dir, progress=progress)
    task = encode_task(on_a_sample, encoder, Network)
    space = class_mlp.first_space(task)
    return space | {"leaning": class_mlp.train_class_mlp(task, space)}


def _plan_steps(setup: Setup, source: Pretrained, n_lines: int, rng: np.random.Generator) -> list[PlannedBatch]:
    """Take one pass over the training rows, or over as many as there is time for."""
    row_weights = setup.train.row_weights(setup.class_weights)
    texts = tokenise_rows(setup.train, row_weights, setup.cutter, source.tokenizer, rng)
    if setup.reader is None:
        batches = plan_batches(texts, n_lines)
    else:
        batches = plan_with_replay(texts, replay_sentences(setup.cutter, source.tokenizer, rng), n_lines)
    most_steps = _MOST_STEPS_ON_CPU if on_cpu() else 10 * _MOST_STEPS_ON_CPU
    return list(itertools.islice(batches, most_steps))


def _batch_reader(
    setup: Setup, lower: Pretrained, plan: Sequence[PlannedBatch], n_lines: int
) -> Callable[[int], _Inputs]:
    """Give a function from a batch's number to its arrays."""
    row_weights = setup.train.row_weights(setup.class_weights).astype(np.float32)
    size = n_lines * WINDOWS_PER_LINE

    @functools.lru_cache(maxsize=1)
    def states_of_run(run: int) -> list[list[np.ndarray]]:
        batches = plan[run * _BATCHES_AT_ONCE : (run + 1) * _BATCHES_AT_ONCE]
        tokens = Tokens.of([window.tokens for batch in batches for window in batch.all_windows])
        states = iter(entering_states(lower, tokens, LENGTH))
        return [list(itertools.islice(states, len(batch.all_windows))) for batch in batches]

    def read(number: int) -> _Inputs:
        batch = plan[number]
        run, place = divmod(number, _BATCHES_AT_ONCE)
        states = np.zeros((n_lines, LENGTH, lower.architecture.dim), np.float16)
        owners = np.full((n_lines, LENGTH), size, np.int32)
        for at, (window, own_states) in enumerate(zip(batch.all_windows, states_of_run(run)[place], strict=True)):
            places = window.line, slice(window.start, window.start + len(own_states))
            states[places] = own_states
            owners[places] = at

        n_own = len(batch.windows)
        texts = np.full(size, size, np.int32)
        texts[:n_own] = [window.text for window in batch.windows]
        kinds = np.full(size, -1, np.int32)
        kinds[n_own : n_own + len(batch.kinds)] = batch.kinds
        labels = padded(setup.train.labels[batch.rows], size)
        return _Inputs(states, owners, WindowBatch(None, texts, labels, padded(row_weights[batch.rows], size)), kinds)

    return read


def _checkpoint_for(setup: Setup, source: Pretrained, plan: Sequence[PlannedBatch], count: int) -> Path:
    """Name a file in the cache by all that the adapter depends on, so that the same training never runs twice."""
    digest = hashlib.sha256(tensor_bytes(setup.reader or {}))
    for array in (setup.train.labels, setup.train.row_weights(setup.class_weights)):
        digest.update(np.ascontiguousarray(array).data)
    for batch in plan:
        digest.update(repr(batch).encode())
    for module_file in (__file__, class_mlp.__file__):
        digest.update(Path(module_file).read_bytes())
    config = setup.config
    folder = writable_folder(cache_folder(config.encoder.cache_dir), "adapter")
    inputs = source.fingerprint, digest.hexdigest(), count, config.train.seed, config.model.dropout, setup.targets
    return file_for(folder, "{}.safetensors", *inputs)


def _train_top_layers(setup: Setup, source: Pretrained, count: int, progress: bool) -> list[Params]:
    """Train on this process's devices, and give the top `count` layers with the adapter merged in."""
    devices = Devices()
    rng = np.random.default_rng(setup.config.train.seed)
    n_lines = round_up(_LINES, devices.count)
    plan = _plan_steps(setup, source, n_lines, rng)
    read_batch = _batch_reader(setup, lower_layers(source, count), plan, n_lines)

    layers = top_layers(source, count)
    space = _fit_first_space(setup, source, progress)
    row_weights = setup.train.row_weights(setup.class_weights)
    prior_logits = setup.targets.prior_logits(setup.train.labels, row_weights, len(setup.classes))
    frozen = devices.replicate((layers, Fixed.of(space, prior_logits)))
    dtype = "bfloat16" if has_bfloat16_products() else "float32"

    def step(state: Any, number: int) -> Any:
        done = (number + 0.5) / len(plan)
        rate = np.float32(min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)))
        inputs = devices.split(read_batch(number))
        return _step(source.architecture, dtype, setup.targets, frozen, devices.replicate(state), inputs, rate)

    weights = {"adapters": [draw_adapter(layer, _RANK, rng) for layer in layers], "leaning": space["leaning"]}
    checkpoint = _checkpoint_for(setup, source, plan, count)
    state = (weights, _OPTIMISER.init(weights))
    weights, _ = train_resumably(step, state, range(len(plan)), len(plan), checkpoint, progress=progress)
    return list(map(merge_layers, layers, jax.device_get(weights["adapters"])))


def _count_layers_to_adapt(config: Config, source: Pretrained, n_rows: int) -> int:
    if n_rows < _FEWEST_ROWS or not config.model.adapter:
        return 0
    return min(config.encoder.tuned_layers, source.architecture.layers - 1)


def adapter_flops(config: Config, source: Pretrained, texts: Sequence[str]) -> float:
    """Estimate the work of tuning on these `texts` with a CPU, as the FLOP that would take as long at its peak."""
    share_of_layers = _count_layers_to_adapt(config, source, len(texts)) / source.architecture.layers
    sample = source.tokenizer(list(sample_texts(texts)))
    n_tokens = len(texts) * np.mean([min(len(tokens), TOKENS_PER_TEXT) for tokens in sample])
    n_steps = min(n_tokens / _OWN_TOKENS_PER_STEP, _MOST_STEPS_ON_CPU)
    forward_flops = _LINES * LENGTH * source.architecture.flops_per_token * share_of_layers
    return float(n_steps * _FORWARD_PASSES_PER_STEP * forward_flops)


def tune_adapter(setup: Setup, *, progress: bool) -> Setup:
    """Adapt the top `encoder.tuned_layers` of the transformer to the training rows. No validation row is read."""
    source = setup.pretrained
    if source is None or not (setup.can_tune_layers and len(setup.validation)):
        return setup
    count = _count_layers_to_adapt(setup.config, source, len(setup.train))
    if not count:
        return setup
    layers = _train_top_layers(setup, source, count, progress)
    everyone = Devices(everywhere=setup.config.distributed.enabled)
    everyone.wait_for_all()
    return setup.with_tuned_layers(everyone.from_process_0(layers))
