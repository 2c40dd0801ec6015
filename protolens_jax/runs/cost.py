"""The work and the disk that a run needs, and the sample that it takes where the whole would be too slow on a CPU."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.datasets import Dataset
from protolens_jax.data.devices import Devices, on_cpu
from protolens_jax.data.splits import sample_texts, stratified_sample
from protolens_jax.encoders.building import streams
from protolens_jax.encoders.cache import EmbeddingCache, cache_folder
from protolens_jax.encoders.preprocessing import keys_of
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.inference.extensions import BUILT_IN
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.threads import allowed_cores
from protolens_jax.training.sizing import with_epochs, with_windows

# Reckon the work and the disk that a run needs, before it starts. The progress bars say how long it takes.

_ENCODING_EFFICIENCY = 0.7
"""The share of peak speed that encoding in float32 reaches. These five figures were fitted to runs on two CPU cores."""
_EIGHT_BIT_EFFICIENCY = 1.4
"""The same for int8, which beats the peak of float32."""
_STREAMING_EFFICIENCY = 0.4
"""The same for a transformer that runs inside each step."""
_FLOPS_PER_WINDOW_STEP = 1.2e7
"""The cost of one window in one training step."""
_FLOPS_OF_A_STUDENT = 2e13
"""The cost of teaching a student."""
_USUAL_PROTOTYPES = 40
"""The number of prototypes to assume before it has been chosen."""


class Cost(NamedTuple):
    """A run's work, as the FLOP that would take as long at the device's peak speed, and its bytes on disk.

    `cached` is the further work that the cache spares it.
    """

    flops: float
    disk: float
    cached: float = 0.0


def cost_of(config: Config, encoder: VectorEncoder, train: Sequence[str], others: int) -> Cost:
    """Estimate the cost of training on `train`, and of scoring `others` more texts."""
    sample, pretrained, epochs = list(sample_texts(train)), encoder.pretrained, config.train.epochs
    strings = encoder.cutter.strings(encoder.cutter.cut(sample))
    windows, tokens = len(strings) / len(sample), sum(map(len, pretrained.tokenizer(strings))) / len(sample)
    per_text = tokens * pretrained.architecture.flops_per_token
    weights = sum(leaf.nbytes for leaf in jax.tree.leaves(pretrained.params))
    steps = windows * len(train) * epochs * _FLOPS_PER_WINDOW_STEP + _FLOPS_OF_A_STUDENT * (
        config.encoder.kind == "light"
    )
    if streams(config, encoder, train):
        passes = epochs * (4 if config.encoder.fine_tune else 1) + 1
        if config.model.span_embedding == "literal":
            passes += 3 * epochs * (config.model.n_prototypes or _USUAL_PROTOTYPES)
        encoding = per_text * (len(train) * passes + others * 2) / _STREAMING_EFFICIENCY
        return Cost(encoding + steps, weights * (9 if config.encoder.fine_tune else 1))
    cache = EmbeddingCache(cache_folder(config.encoder.cache_dir), pretrained.fingerprint, encoder.dim)
    unseen = (len(train) + others) * cache.missing(keys_of(strings)) / max(len(strings), 1)
    each = per_text / (_EIGHT_BIT_EFFICIENCY if pretrained.dtype == "int8" else _ENCODING_EFFICIENCY)
    disk = windows * (2 * encoder.dim + 8)
    if config.model.span_embedding == "contextual":
        whole = sum(map(len, pretrained.tokenizer(list(map(encoder.cutter.phrase, sample))))) / len(sample)
        each, disk = each * (1 + whole / max(tokens, 1)), 2 * disk
    return Cost(unseen * each + steps, weights + unseen * disk, (len(train) + others - unseen) * each)


# The sample that a preset takes of its data where the whole would be too slow without an accelerator.

SAMPLED = ("data.max_train", "data.max_test")
FLOPS_OF_A_CORE_HOUR = 65e9 * 3600
"""The work of one core in an hour. It is not measured, so that a command always takes the same sample."""
_SIZES = (500_000, 200_000, 100_000, 50_000, 20_000, 10_000, 5000, 2000, 1000, 500)
"""The sizes of sample to try, from the largest."""
_TEST_SHARE = 0.25
"""The test sample is this share of the training sample."""


def _cost_of_a_sample(config: Config, pretrained: Pretrained, data: Dataset, rows: int, test_rows: int) -> Cost:
    train = stratified_sample(data.train, rows - round(rows * config.data.validation_fraction), 0)
    cutter, others = (
        BUILT_IN.cutter(config := with_windows(config, train.texts, len(data.classes), data.targets)),
        rows - len(train) + test_rows,
    )
    return cost_of(with_epochs(config, cutter, train), VectorEncoder(cutter, pretrained), train.texts, others)


def _sizes(config: Config, pretrained: Pretrained, data: Dataset, may_sample: Collection[str]) -> tuple[int, int]:
    """Training and test rows, or zeros for all."""
    budget, total = FLOPS_OF_A_CORE_HOUR * allowed_cores(), len(data.train) + len(data.validation)
    if _cost_of_a_sample(config, pretrained, data, total, len(data.test)).flops <= budget:
        return 0, 0
    chosen = 0, 0
    for rows in (size for size in _SIZES if size < total):
        test_rows = min(int(rows * _TEST_SHARE), len(data.test)) if SAMPLED[1] in may_sample else len(data.test)
        chosen, cost = (
            (rows, test_rows * (test_rows < len(data.test))),
            _cost_of_a_sample(config, pretrained, data, rows, test_rows),
        )
        if cost.flops + cost.cached <= budget:  # What one run has cached must not enlarge the next one.
            break
    return chosen


def cpu_sample(
    config: Config, pretrained: Pretrained | None, data: Dataset, may_sample: Collection[str], devices: Devices
) -> dict[str, int]:
    """The settings that bring a run on a public data set under an hour. All processes follow process 0."""
    if (
        pretrained is None
        or config.encoder.kind == "light"
        or SAMPLED[0] not in may_sample
        or config.data.name == "table"
        or not on_cpu()
    ):
        return {}
    sizes = np.array(_sizes(config, pretrained, data, may_sample), np.int32)
    devices.wait_for_all()
    return {name: rows for name, rows in zip(SAMPLED, devices.gather(sizes)[0].tolist(), strict=True) if rows}


def sample_notice(whole: Config, sampled: Config, workdir: Path) -> str:
    before, after = whole.flat(), sampled.flat()
    names = [name for name in SAMPLED if before[name] != after[name]]
    rows = " and ".join(f"{after[name]:,} {'training' if name == SAMPLED[0] else 'test'} rows" for name in names)
    flags = " ".join(f"--config.{name}={before[name]}" for name in names)
    return (
        f"This run takes a sample of {rows}, since all of the data would take over an hour without an accelerator.\n"
        f"For all of it, add: {flags} --workdir={workdir.resolve()}-all"
    )
