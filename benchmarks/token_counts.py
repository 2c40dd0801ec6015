"""Count the tokens in the real batches, time the host, and work out the estimates of docs/scaling.md.

    python benchmarks/token_counts.py --data DIR [padding] [host] [estimate]

The batches are those that an accelerator would get. The transformer itself is not run.
"""

import dataclasses
import functools
import itertools
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
from harness import parser, print_row

from protolens_jax.config import PAPER, Config, DataConfig
from protolens_jax.data.datasets import Dataset, load_dataset
from protolens_jax.data.token_batches import by_rung, plan_epoch_of_tokens, plan_scoring_of_tokens
from protolens_jax.devices import Devices
from protolens_jax.encoders import on_devices, vectors
from protolens_jax.encoders.packing import PAD, Packed
from protolens_jax.encoders.streaming import StreamingEncoder
from protolens_jax.encoders.transformer_kind import TransformerKind
from protolens_jax.scoring import WINDOWS_PER_ACCELERATOR_BATCH, phrase_shape
from protolens_jax.training.candidates import masker_of
from protolens_jax.training.sizing import sized, windows_per_text
from protolens_jax.training.start import first_phrases

MOST_PADDING, TIMED_WINDOWS = 1.25, 200_000
ALL_OF_YELP, A100_FLOPS, CORES_PER_A100 = 560_000, 150e12, 12
PASSES = {"cached": 1, "streaming": 1, "fine-tuned": 4}
"""Fine-tuning goes forward twice, for rematerialisation, and backward at twice that cost."""


@dataclasses.dataclass
class Count:
    real: int = 0
    computed: int = 0
    shapes: set[Any] = dataclasses.field(default_factory=set)

    def add(self, batch: Packed, times: int = 1) -> None:
        self.real += times * int((np.asarray(batch.windows) != PAD).sum())
        self.computed += times * batch.tokens.size


class _Zeros(NamedTuple):
    """Stands for a result on its way from a device."""

    shape: tuple[int, ...]

    def copy_to_host_async(self) -> None:
        pass

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        return np.zeros(self.shape, np.float16)


class Run:
    """One data set under one recipe."""

    def __init__(self, folder: Path, recipe: dict[str, Any]) -> None:
        config = Config().updated(recipe, {"encoder.dtype": "bfloat16"})
        self.data: Dataset = load_dataset(DataConfig(path=str(folder)), 0, folder)
        self.kind = TransformerKind(config)
        self.config = sized(config, self.data.train, self.kind)
        self.plain = vectors.VectorEncoder(self.kind.pretrained, self.config.windows)
        self.streaming = StreamingEncoder(self.plain, fine_tune=True)
        candidates, self.prototypes = first_phrases(
            self.data.train, self.plain, self.config, masker_of(self.data.train)
        )
        self.phrases, self.phrase_rows = candidates.phrases, self.streaming.phrase_tokens(candidates.phrases)
        self.splits = [part.texts for part in (self.data.train, self.data.validation, self.data.test)]

    def fill(self, texts: Sequence[Sequence[str]], phrases: Sequence[str] = ()) -> Count:
        """An empty cache. A device takes a whole batch, so the count is the same on any number of them."""
        count = Count()

        def counted(module: Any, params: Any, batch: Packed, *_: str) -> _Zeros:
            count.add(batch)
            count.shapes.add(batch.tokens.shape)
            return _Zeros((*batch.slots.shape, self.plain.dim))

        with (
            tempfile.TemporaryDirectory() as folder,
            mock.patch.multiple(on_devices, run_transformer=counted, CPU_BATCH=on_devices.ACCELERATOR_BATCH),
        ):
            encoder = self.plain.cached(self.config.updated({"encoder.cache_dir": folder}))
            for part in texts:
                encoder.read(part)
            encoder.read_phrases(phrases)
        return count

    def epoch(self, rows: Sequence[Any], devices: int, batch_size: int, *, fine_tune: bool) -> Count:
        """The steps, then scoring the validation and test rows. To fine-tune, the anchors and candidates too."""
        count, budget = Count(), WINDOWS_PER_ACCELERATOR_BATCH * devices
        sizes = by_rung(rows[0].sizes)
        steps = plan_epoch_of_tokens(sizes, batch_size, devices, np.random.default_rng(0))
        for indices, shape in steps:
            count.add(batch := rows[0].take(indices, shape))
            count.shapes.add(tuple(part.shape for part in batch))
        phrases = self.phrase_rows
        for part in [*rows[1:], *[phrases] * fine_tune]:
            for indices, shape in plan_scoring_of_tokens(part.sizes, budget, devices):
                count.add(part.take(indices, shape))
        if fine_tune:
            chosen = np.random.default_rng(0).choice(len(self.phrases), self.prototypes, replace=False)
            inputs = phrases.take(chosen, phrase_shape(phrases, len(chosen)))
            with mock.patch("jax.local_devices", return_value=jax.devices()[:devices]):
                count.add(self.streaming.anchors(inputs, Devices()).lines, len(steps) * (self.config.loss.pull > 0))
        return count


def padding(runs: dict[str, Run]) -> bool:
    titles = [f"{mode}: {layout}" for mode in ("streaming", "fine-tuned") for layout in ("1", "8", "8, batch 256")]
    print_row(["computed for each real token, by devices", "cached", *titles, "shapes of a step"], header=True)
    worst = 0.0
    for name, run in runs.items():
        rows = [run.streaming.read(texts) for texts in run.splits]
        counts, usual = [run.fill(run.splits, run.phrases)], run.config.train.batch_size
        layouts = [(1, usual), (8, usual), (8, 256)]
        counts += [run.epoch(rows, *layout, fine_tune=tuned) for tuned in (False, True) for layout in layouts]
        ratios = [count.computed / count.real for count in counts]
        print_row([name, *(f"{ratio:.2f}" for ratio in ratios), len(counts[1].shapes)])
        worst = max(worst, *ratios)
    return worst <= MOST_PADDING


class Host(NamedTuple):
    """Seconds of a core for each review: in all, in the main process when there are workers, and in an epoch."""

    total: float
    main: float
    epoch: float


@functools.cache
def host_seconds(run: Run, mode: str) -> Host:
    texts, seconds = run.data.train.texts[: TIMED_WINDOWS // round(windows_per_text(run.plain, run.splits[0]))], []
    for workers in (0, 1):
        with mock.patch.object(vectors, "worker_count", lambda _, count=workers: count):
            began = time.process_time()
            rows: Any = run.fill([texts]) if mode == "cached" else run.streaming.read(texts)
            seconds.append(time.process_time() - began)
    began = time.process_time()
    if mode != "cached":
        for indices, shape in plan_epoch_of_tokens(rows.sizes, 256, 8, np.random.default_rng(0)):
            rows.take(indices, shape)
    return Host(*(value / len(texts) for value in (*seconds, time.process_time() - began)))


def host(runs: dict[str, Run]) -> None:
    print_row(["reviews a second", "on one core", "the main process, with workers", "batches of an epoch"], header=True)
    for (name, run), mode in itertools.product(runs.items(), ("cached", "streaming")):
        print_row([f"{name}, {mode}", *(f"{1 / x:,.0f}" if x > 1e-7 else "" for x in host_seconds(run, mode))])


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"


def estimate(runs: dict[str, Run]) -> None:
    print_row(["all of Yelp", "tokens for a review", "FLOPs", "1 A100", "8 A100s", "host for 1", "for 8"], header=True)
    for name, run in runs.items():
        texts, flops_per_token = run.data.train.texts, run.kind.pretrained.architecture.flops_per_token
        rows, timed = run.streaming.read(texts), {mode: host_seconds(run, mode) for mode in ("cached", "streaming")}
        for mode, passes in PASSES.items():
            count = run.fill([texts]) if mode == "cached" else run.epoch([rows], 8, 256, fine_tune=False)
            anchors = run.prototypes * rows.sizes[:, 1].sum() / rows.sizes[:, 0].sum() / 256 * run.config.loss.pull
            tokens = count.computed / len(texts) + anchors * (mode == "fine-tuned")
            flops, cost = ALL_OF_YELP * tokens * flops_per_token * passes, timed.get(mode, timed["streaming"])
            devices = (flops / A100_FLOPS / n for n in (1, 8))
            hosts = (ALL_OF_YELP * max(cost.main, cost.total / (CORES_PER_A100 * n)) for n in (1, 8))
            print_row([f"{name}, {mode}", f"{tokens:,.0f}", f"{flops:.1e}", *map(_duration, (*devices, *hosts))])


def main() -> None:
    jax.config.update("jax_num_cpu_devices", 8)
    jax.config.update("jax_platforms", "cpu")
    flags = parser(__doc__)
    flags.add_argument("parts", nargs="*", default=["padding", "host", "estimate"])
    arguments = flags.parse_args()
    default = Run(arguments.data / "yelp", {})
    yelp = {"Yelp": default, "Yelp, paper": Run(arguments.data / "yelp", PAPER)}
    if "padding" in arguments.parts:
        others = {name.title(): Run(arguments.data / name, {}) for name in ("amazon", "hotel", "steam")}
        if not padding(yelp | others):
            sys.exit(f"More than {MOST_PADDING} tokens are computed for each real one.")
    if "host" in arguments.parts:
        host(yelp)
    if "estimate" in arguments.parts:
        estimate(yelp)


if __name__ == "__main__":
    main()
