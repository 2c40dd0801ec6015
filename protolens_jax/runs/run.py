"""One run of `train.py`: from a configuration to a work folder with a model, a report and metrics."""

import contextlib
import math
import os
import sys
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import filelock
import jax

from protolens_jax.config.config import Config
from protolens_jax.data.datasets import Dataset, downloads
from protolens_jax.data.devices import Devices, on_cpu
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.evaluate.metrics import metrics_of
from protolens_jax.inference.extensions import BUILT_IN, Extensions
from protolens_jax.report.metrics_text import metrics_text
from protolens_jax.runs.cluster import join
from protolens_jax.runs.cost import cost_of
from protolens_jax.runs.gpus import Placement, idle_notices
from protolens_jax.runs.monitor import WorkdirMonitor
from protolens_jax.runs.opening import open_work_folder
from protolens_jax.runs.results import METRICS, read_metrics, write_results
from protolens_jax.runs.sample import cpu_sample, sample_notice
from protolens_jax.runs.workdir import LOCK, WorkFolder
from protolens_jax.runtime.errors import ProtoLensError, notify
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.text.ragged import round_up
from protolens_jax.training.monitor import Stopwatch
from protolens_jax.training.notices import overlap_notices, result_notices, shortcut_notices
from protolens_jax.training.preparing import open_encoder, prepare
from protolens_jax.training.recipe import Recipe
from protolens_jax.training.setup import Setup


@contextlib.contextmanager
def _lock(workdir: Path) -> Iterator[None]:
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(workdir / LOCK).acquire(timeout=0)
    except filelock.Timeout:
        raise ProtoLensError(f"Another run is using {workdir}. Wait for it, or pass another --workdir.") from None
    with lock:
        yield


def _announce(setup: Setup, data: Dataset) -> None:
    light = disk = ""
    if setup.pretrained is not None:
        others = len(setup.validation)
        if setup.config.encoder.kind != "light":
            light = "--config.encoder.kind=light, "
            others += len(data.test)
        cost = cost_of(setup.config, VectorEncoder(setup.cutter, setup.pretrained), setup.train.texts, others)
        disk = f" It needs {max(cost.disk / 1e9, 0.1):.1f} GB of disk."
    print(
        f"{len(data.train):,} training, {len(data.validation):,} validation and {len(data.test):,} test texts "
        f"in {len(data.classes)} classes, on {jax.device_count()} {jax.default_backend()} device(s).{disk}\n"
        f"For a shorter run: {light}--config.data.max_train=N, --config.data.max_test=N.",
        file=sys.stderr,
    )


def _device_notices(config: Config, placements: list[Placement]) -> list[str]:
    notices = idle_notices(placements, 0 if on_cpu() else jax.local_device_count(), os.environ)
    rows = config.train.batch_size
    accumulate = config.train.accumulate
    rows_per_device = round_up(rows, jax.device_count() * accumulate) // jax.device_count()
    if idle := jax.device_count() - math.ceil(rows / rows_per_device):
        notices.append(
            f"A batch of {rows} leaves {idle} of the {jax.device_count()} devices idle. "
            f"Make train.batch_size a multiple of {jax.device_count() * accumulate}."
        )
    return notices


class _Inputs(NamedTuple):
    """What a run trains on. `sample` are the settings that were lowered for want of an accelerator."""

    config: Config
    pretrained: Pretrained | None
    data: Dataset
    sample: Mapping[str, int]
    fingerprint: str


def _load_inputs(
    recipe: Recipe, config: Config, folder: WorkFolder, extensions: Extensions, may_sample: Collection[str]
) -> _Inputs:
    # Whichever may need a long download comes second, so that a mistake in the other shows at once.
    data = None if downloads(config.data) else folder.load_data(config)
    config, pretrained, notices = open_encoder(config, [] if data is None else data.train.texts, extensions)
    if jax.process_index() == 0:
        notify(notices)
    data = data or folder.load_data(config)

    sample = {}
    if folder.record is None:
        sample = cpu_sample(recipe, config, pretrained, data, may_sample, Devices(everywhere=True))
    if sample:
        config = config.updated(sample)
        data = folder.load_data(config)

    weights = type(extensions.encoder).__name__ if pretrained is None else pretrained.weights_digest
    fingerprint = "-".join([data.fingerprint(), weights, *folder.code_fingerprint(extensions)])
    return _Inputs(config, pretrained, folder.split_data(recipe, config, data, extensions), sample, fingerprint)


def _train_and_test(
    recipe: Recipe, folder: WorkFolder, inputs: _Inputs, extensions: Extensions, stopwatch: Stopwatch
) -> None:
    config, pretrained, data, sample, fingerprint = inputs
    is_first = jax.process_index() == 0
    everyone = Devices(everywhere=True)
    setup = prepare(
        recipe, config, pretrained, data.train, data.validation, data.classes, data.targets,
        extensions=folder.complete_parts(extensions), reader_weights=folder.reader_weights(),
    )  # fmt: skip
    if is_first:
        if config.encoder.dtype == "auto":
            config = config.updated({"encoder.dtype": setup.config.encoder.dtype})
        folder.claim(config, fingerprint, sample)
        if setup.reader is not None:
            folder.keep_reader()
        notify(setup.notices + overlap_notices(data.train, data.test))
        _announce(setup, data)
    everyone.wait_for_all()  # The folder is claimed before any process writes to it.
    stopwatch.lap("loading")

    monitor = WorkdirMonitor(folder.path, folder.open_checkpoints(), stopwatch, profile=config.train.profile)
    fitted = folder.train(recipe, setup, data, monitor)
    logits = fitted.logits(data.test)
    stopwatch.lap("testing")
    if is_first:
        write_results(folder.path, fitted, data, logits, monitor)
        notify(shortcut_notices(fitted.model) + result_notices(metrics_of(fitted.model, logits, data.test)))
    everyone.wait_for_all()


def run(
    recipe: Recipe,
    asked: Config,
    folder: WorkFolder,
    extensions: Extensions = BUILT_IN,
    may_sample: Collection[str] = (),
) -> None:
    """Train, or go on training. Every process runs this, and process 0 writes the results.

    `may_sample` are those of `data.max_train` and `data.max_test` that a long run on a CPU may lower.
    """
    stopwatch = Stopwatch()
    config = folder.settle(asked, may_sample)
    folder.check(config)
    placements = join(config.distributed)
    is_first = jax.process_index() == 0
    if is_first:
        notify(_device_notices(config, placements))

    inputs = _load_inputs(recipe, config, folder, extensions, may_sample)
    if is_first and inputs.config.data != asked.data:
        print(sample_notice(asked, inputs.config, folder.path), file=sys.stderr)

    with _lock(folder.path) if is_first else contextlib.nullcontext():
        folder = open_work_folder(folder.path)  # Another run may have claimed it in the meantime.
        folder.check(inputs.config, inputs.fingerprint)
        if not (folder.path / METRICS).exists():
            _train_and_test(recipe, folder, inputs, extensions, stopwatch)
        elif is_first:
            print(metrics_text(read_metrics(folder.path)["test"], "Test"))
            print(f"\nThe run in {folder.path} had finished already. Pass another --workdir to train again.")
