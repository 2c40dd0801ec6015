"""One run of `train.py`: from a configuration to a work folder with a model, a report and metrics."""

import contextlib
import dataclasses
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import filelock
import jax
import numpy as np

from protolens_jax.config import Config, DistributedConfig
from protolens_jax.data.datasets import Dataset, downloads, load_dataset
from protolens_jax.data.values import weigh_classes
from protolens_jax.devices import Devices
from protolens_jax.encoders.cache import cache_folder
from protolens_jax.encoders.choose import cached_transformer, training_encoder, with_cache
from protolens_jax.errors import ProtoLensError
from protolens_jax.explain.explaining import prototypes_of
from protolens_jax.explain.prototypes import leading
from protolens_jax.explain.review import Review, source_of
from protolens_jax.explain.terminal import explanation_text, metrics_text, prototypes_text, wants_colour
from protolens_jax.files import write_text
from protolens_jax.metrics import measure
from protolens_jax.storage import save_model
from protolens_jax.training.estimate import estimate
from protolens_jax.training.fit import Fitted, fit
from protolens_jax.training.sizing import sized
from protolens_jax.training.workdir import LOCK, WorkdirMonitor, check_workdir, claim_workdir


def join_processes(config: DistributedConfig) -> None:
    """Start `jax.distributed`, only if asked to: left to detect a cluster, it probes cloud metadata servers."""
    if not config.enabled:
        return
    jax.config.update("jax_enable_preemption_service", False)  # It would take SIGTERM, which the loop handles.
    if not config.coordinator:
        jax.distributed.initialize()
        return
    on_loopback = config.coordinator.startswith(("127.", "localhost:"))
    jax.distributed.initialize(
        config.coordinator, config.processes, config.rank,
        cluster_detection_method="deactivate", coordinator_bind_address=config.coordinator if on_loopback else None,
    )  # fmt: skip


@contextlib.contextmanager
def _locked(workdir: Path) -> Iterator[None]:
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(workdir / LOCK).acquire(timeout=0)
    except filelock.Timeout:
        raise ProtoLensError(f"Another run is using {workdir}. Wait for it, or pass another --workdir.") from None
    with lock:
        yield


def _write_results(workdir: Path, fitted: Fitted, data: Dataset, logits: np.ndarray) -> None:
    model, history = fitted.model, fitted.progress.history
    save_model(model, workdir / "model")
    metrics = {"validation": fitted.validation_metrics(), "test": measure(logits, data.test.labels, data.classes)}
    cached = dataclasses.replace(model, encoder=with_cache(model.encoder, model.config))
    review, prototypes = Review(cached, data.test, logits), prototypes_of(model)
    origin = f"the test split of {model.config.data.path or model.config.data.name}"
    source, cases = source_of(model, workdir / "model", origin, len(data.test)), review.cases()
    write_text(workdir / "report.html", review.page(source, cases, metrics, history))
    extras = {"best_epoch": fitted.progress.best_epoch, "history": history}
    write_text(workdir / "metrics.json", json.dumps(metrics | extras, indent=1))  # Last: it marks the run as done.

    shown = min(cases, key=lambda case: (case.wrong, abs(len(case.explanation.text) - 250)))
    print(f"\nThe most used of {len(prototypes)} prototypes:\n{prototypes_text(leading(prototypes))}")
    print("\nA test text, explained:")
    print(explanation_text(shown.explanation, colour=wants_colour(sys.stdout), truth=shown.truth))
    print(f"\n{metrics_text(metrics['test'], 'Test', review.confusions())}")
    print(f"\nThe model is in {workdir / 'model'}. Open {workdir / 'report.html'} to read more.")


def run(config: Config, workdir: Path) -> None:
    """Train, or go on training. Every process runs this, and process 0 writes the results."""
    check_workdir(workdir, config)
    join_processes(config.distributed)
    first = jax.process_index() == 0
    # Whichever may need a long download comes second, so that a mistake in the other shows at once.
    early = cached_transformer(config, progress=first) if downloads(config.data) else None
    data = load_dataset(config.data, config.train.seed, cache_folder(config.encoder.cache_dir))
    transformer = early or cached_transformer(config, progress=first)
    fingerprint = f"{data.fingerprint()}-{transformer.pretrained.weights_digest}"
    with _locked(workdir) if first else contextlib.nullcontext():
        check_workdir(workdir, config, fingerprint)
        if (workdir / "metrics.json").exists():
            if first:
                print(metrics_text(json.loads((workdir / "metrics.json").read_bytes())["test"], "Test"))
                print(f"\nThe run in {workdir} had finished already. Pass another --workdir to train again.")
            return
        asked, config = config, sized(config, data.train)
        transformer = dataclasses.replace(transformer, windows=config.windows)
        if first:
            claim_workdir(workdir, asked, fingerprint)
            cheaper = "" if config.encoder.kind == "light" else "--config.encoder.kind=light, "
            print(
                f"{len(data.train):,} training, {len(data.validation):,} validation and {len(data.test):,} test texts "
                f"in {len(data.classes)} classes, on {jax.device_count()} {jax.default_backend()} device(s).\n"
                f"{estimate(config, transformer, data.train.texts, len(data.validation) + len(data.test))} "
                f"To cut them: {cheaper}--config.data.max_train=N, --config.data.max_test=N, --config.train.epochs=N.",
                file=sys.stderr,
            )
        everyone = Devices(everywhere=True)
        everyone.gather(np.zeros(1))  # The folder is claimed before any process writes to it.
        fitted = fit(
            config, data.train, data.validation,
            classes=data.classes,
            class_weights=weigh_classes(config.train.class_weight, data.train.labels, data.classes),
            encoder=training_encoder(config, transformer, data.train.texts),
            monitor=WorkdirMonitor(workdir, profile=config.train.profile),
        )  # fmt: skip
        logits = fitted.logits(data.test)
        if first:
            _write_results(workdir, fitted, data, logits)
        everyone.gather(np.zeros(1))
