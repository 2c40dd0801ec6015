"""The sample that a preset takes of its data where the whole would be too slow without an accelerator."""

from collections.abc import Collection
from pathlib import Path

import joblib
import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.datasets import Dataset
from protolens_jax.data.splits import stratified_sample
from protolens_jax.devices import Devices, on_cpu
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.extensions import BUILT_IN
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.training.estimate import Cost, cost_of
from protolens_jax.training.sizing import with_epochs, with_windows

SAMPLED = ("data.max_train", "data.max_test")
FLOPS_OF_A_CORE_HOUR = 65e9 * 3600
"""Fixed and not measured, so that one command on one machine always takes the same sample."""
_SIZES = (500_000, 200_000, 100_000, 50_000, 20_000, 10_000, 5000, 2000, 1000, 500)
_TEST_SHARE = 0.25


def _cost(config: Config, pretrained: Pretrained, data: Dataset, rows: int, test_rows: int) -> Cost:
    train = stratified_sample(data.train, rows - round(rows * config.data.validation_fraction), 0)
    cutter, others = (
        BUILT_IN.cutter(config := with_windows(config, train.texts, len(data.classes), data.targets)),
        rows - len(train) + test_rows,
    )
    return cost_of(with_epochs(config, cutter, train), VectorEncoder(cutter, pretrained), train.texts, others)


def _sizes(config: Config, pretrained: Pretrained, data: Dataset, may_sample: Collection[str]) -> tuple[int, int]:
    """Training and test rows, or zeros for all."""
    budget, total = FLOPS_OF_A_CORE_HOUR * joblib.cpu_count(), len(data.train) + len(data.validation)
    if _cost(config, pretrained, data, total, len(data.test)).flops <= budget:
        return 0, 0
    chosen = 0, 0
    for rows in (size for size in _SIZES if size < total):
        test_rows = min(int(rows * _TEST_SHARE), len(data.test)) if SAMPLED[1] in may_sample else len(data.test)
        chosen, cost = (
            (rows, test_rows * (test_rows < len(data.test))),
            _cost(config, pretrained, data, rows, test_rows),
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
