"""One run of `train.py`: from a configuration to a work folder with a model, a report and metrics."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

import filelock
import jax

from protolens_jax.config import Config
from protolens_jax.data.datasets import Dataset, downloads
from protolens_jax.data.devices import Devices, on_cpu
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.evaluate.metrics import metrics_of
from protolens_jax.inference.extensions import BUILT_IN, Extensions
from protolens_jax.legacy.records import is_retired, keeps_the_loaded_split, with_old_parts
from protolens_jax.legacy.runs import from_best_checkpoint
from protolens_jax.report.terminal import metrics_text
from protolens_jax.runs.checkpoints import WorkdirMonitor
from protolens_jax.runs.cluster import Placement, idle_notices, join
from protolens_jax.runs.cost import cost_of, cpu_sample, sample_notice
from protolens_jax.runs.results import METRICS, read_metrics, write_results
from protolens_jax.runs.workdir import (
    LOCK,
    as_settled,
    check_workdir,
    claim_workdir,
    format_of,
    keep_reader,
    load_data,
    reader_of,
    stored_sample,
    stored_settings,
)
from protolens_jax.runtime.errors import ProtoLensError, notify
from protolens_jax.text.ragged import round_up
from protolens_jax.training.checks import overlap_notices, result_notices, shortcut_notices
from protolens_jax.training.fit import fit
from protolens_jax.training.progress import Stopwatch
from protolens_jax.training.setup import Setup, open_encoder, prepare, split_rows


@contextlib.contextmanager
def _locked(workdir: Path) -> Iterator[None]:
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(workdir / LOCK).acquire(timeout=0)
    except filelock.Timeout:
        raise ProtoLensError(f"Another run is using {workdir}. Wait for it, or pass another --workdir.") from None
    with lock:
        yield


def _announce(setup: Setup, data: Dataset) -> None:
    light = "--config.encoder.kind=light, " * (setup.pretrained is not None and setup.config.encoder.kind != "light")
    disk = ""
    if setup.pretrained is not None:
        others = len(setup.validation) + len(data.test) * (setup.config.encoder.kind != "light")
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
    rows, accumulate = config.train.batch_size, config.train.accumulate
    each = round_up(rows, jax.device_count() * accumulate) // jax.device_count()
    if idle := jax.device_count() - -(-rows // each):
        notices.append(
            f"A batch of {rows} leaves {idle} of the {jax.device_count()} devices idle. "
            f"Make train.batch_size a multiple of {jax.device_count() * accumulate}."
        )
    return notices


def run(config: Config, workdir: Path, extensions: Extensions = BUILT_IN, may_sample: Collection[str] = ()) -> None:
    """Train, or go on training. Every process runs this, and process 0 writes the results.

    `may_sample` are those of `data.max_train` and `data.max_test` that a long run on a CPU may lower.
    """
    stopwatch, whole, sample = Stopwatch(), config, stored_sample(workdir)
    config = config.updated({name: rows for name, rows in (sample or {}).items() if name in may_sample})
    config = as_settled(workdir, config)
    check_workdir(workdir, config)
    placements = join(config.distributed)
    first, everyone = jax.process_index() == 0, Devices(everywhere=True)
    if first:
        notify(_device_notices(config, placements))
    # Whichever may need a long download comes second, so that a mistake in the other shows at once.
    data = None if downloads(config.data) else load_data(workdir, config)
    config, pretrained, chosen = open_encoder(config, [] if data is None else data.train.texts, extensions)
    notify(chosen * first)
    weights = type(extensions.encoder).__name__ if pretrained is None else pretrained.weights_digest
    data = data or load_data(workdir, config)
    if sample is None and (sample := cpu_sample(config, pretrained, data, may_sample, everyone)):
        config = config.updated(sample)
        data = load_data(workdir, config)
    if first and config.data != whole.data:
        print(sample_notice(whole, config, workdir), file=sys.stderr)
    parts = [data.fingerprint(), weights, *extensions.names(training=True).values()]
    if not keeps_the_loaded_split(format_of(workdir)):
        parts += extensions.digests()
        train, validation = split_rows(config, data.rows or data.train, data.classes, extensions)
        data = dataclasses.replace(data, train=train, validation=validation)
    fingerprint = "-".join(parts)
    with _locked(workdir) if first else contextlib.nullcontext():
        check_workdir(workdir, config, fingerprint)
        if (workdir / METRICS).exists():
            if first:
                print(metrics_text(read_metrics(workdir)["test"], "Test"))
                print(f"\nThe run in {workdir} had finished already. Pass another --workdir to train again.")
            return
        stored = stored_settings(workdir) if (workdir / "config.json").exists() else config.flat()
        extensions = with_old_parts(extensions, stored)
        setup = prepare(
            config, pretrained, data.train, data.validation, data.classes, data.targets,
            extensions=extensions, reader_weights=reader_of(workdir),
        )  # fmt: skip
        asked = (
            config.updated({"encoder.dtype": setup.config.encoder.dtype}) if config.encoder.dtype == "auto" else config
        )
        if first:
            claim_workdir(workdir, asked, fingerprint, sample or {})
            if setup.reader is not None:
                keep_reader(workdir)
            notify(setup.notices + overlap_notices(data.train, data.test))
            _announce(setup, data)
        everyone.wait_for_all()  # The folder is claimed before any process writes to it.
        stopwatch.lap("loading")
        monitor = WorkdirMonitor(workdir, stopwatch, profile=config.train.profile)
        fitted = from_best_checkpoint(setup, data, stored, monitor) if is_retired(stored) else fit(setup, monitor)
        logits = fitted.logits(data.test)
        stopwatch.lap("testing")
        if first:
            write_results(workdir, fitted, data, logits, monitor)
            notify(shortcut_notices(fitted.model) + result_notices(metrics_of(fitted.model, logits, data.test)))
        everyone.wait_for_all()
