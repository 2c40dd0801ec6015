"""The sample that a preset takes of its data where the whole would be too slow without an accelerator."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from protolens_jax.config.config import Config
from protolens_jax.data.datasets import Dataset
from protolens_jax.data.devices import Devices, on_cpu
from protolens_jax.data.splits import stratified_sample
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.inference.extensions import BUILT_IN
from protolens_jax.runs.cost import Cost, cost_of
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.threads import allowed_cores
from protolens_jax.training.preparing import fill_in_epochs
from protolens_jax.training.recipe import Recipe

SAMPLED = ("data.max_train", "data.max_test")
FLOPS_OF_A_CORE_HOUR = 65e9 * 3600
"""The work of one core in an hour. It is not measured, so that a command always takes the same sample."""
_SIZES = (500_000, 200_000, 100_000, 50_000, 20_000, 10_000, 5000, 2000, 1000, 500)
"""The sizes of sample to try, from the largest."""
_TEST_SHARE = 0.25
"""The test sample is this share of the training sample."""


def _cost_of_a_sample(
    recipe: Recipe, config: Config, pretrained: Pretrained, data: Dataset, rows: int, test_rows: int
) -> Cost:
    train = stratified_sample(data.train, rows - round(rows * config.data.validation_fraction), 0)
    config = recipe.choose_windows(config, train.texts, len(data.classes), data.targets)
    cutter = BUILT_IN.cutter(config)
    config = fill_in_epochs(recipe, config, cutter, train)
    cost = cost_of(config, VectorEncoder(cutter, pretrained), train.texts, others=rows - len(train) + test_rows)
    tuning_flops = recipe.tuning_flops(config, pretrained, train.texts)
    if not tuning_flops:
        return cost
    return Cost(cost.flops + cost.cached + tuning_flops, cost.disk)  # The cache has no vector of a tuned encoder.


def _choose_sizes(
    recipe: Recipe, config: Config, pretrained: Pretrained, data: Dataset, may_sample: Collection[str]
) -> tuple[int, int]:
    """Training and test rows, or zeros for all."""
    budget = FLOPS_OF_A_CORE_HOUR * allowed_cores()
    total = len(data.train) + len(data.validation)
    if _cost_of_a_sample(recipe, config, pretrained, data, total, len(data.test)).flops <= budget:
        return 0, 0
    chosen = 0, 0
    for rows in (size for size in _SIZES if size < total):
        test_rows = len(data.test)
        if "data.max_test" in may_sample:
            test_rows = min(int(rows * _TEST_SHARE), test_rows)
        chosen = rows, (test_rows if test_rows < len(data.test) else 0)
        cost = _cost_of_a_sample(recipe, config, pretrained, data, rows, test_rows)
        if cost.flops + cost.cached <= budget:  # What one run has cached must not enlarge the next one.
            break
    return chosen


def cpu_sample(
    recipe: Recipe,
    config: Config,
    pretrained: Pretrained | None,
    data: Dataset,
    may_sample: Collection[str],
    devices: Devices,
) -> dict[str, int]:
    """The settings that bring a run on a public data set under an hour. All processes follow process 0."""
    is_public = config.data.name != "table"
    is_slow = config.encoder.kind != "light" and on_cpu()
    if pretrained is None or not (is_public and is_slow and "data.max_train" in may_sample):
        return {}
    sizes = np.array(_choose_sizes(recipe, config, pretrained, data, may_sample), np.int32)
    devices.wait_for_all()
    return {name: rows for name, rows in zip(SAMPLED, devices.gather(sizes)[0].tolist(), strict=True) if rows}


def sample_notice(whole: Config, sampled: Config, workdir: Path) -> str:
    before = whole.flat()
    after = sampled.flat()
    names = [name for name in SAMPLED if before[name] != after[name]]
    splits = dict(zip(SAMPLED, ("training", "test"), strict=True))
    rows = " and ".join(f"{after[name]:,} {splits[name]} rows" for name in names)
    flags = " ".join(f"--config.{name}={before[name]}" for name in names)
    return (
        f"This run takes a sample of {rows}, since all of the data would take over an hour without an accelerator.\n"
        f"For all of it, add: {flags} --workdir={workdir.resolve()}-all"
    )
