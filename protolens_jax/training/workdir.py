"""A work folder: which run it belongs to, and the monitor that keeps that run's checkpoints and curves."""

import json
import signal
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto import event_pb2
from tensorboardX.summary import scalar

from protolens_jax.config import SETTINGS, Config, stored_config
from protolens_jax.data.datasets import load_dataset
from protolens_jax.data.splits import Examples
from protolens_jax.encoders.cache import cache_folder
from protolens_jax.errors import ProtoLensError
from protolens_jax.files import write_text
from protolens_jax.training.checkpoints import Checkpoints
from protolens_jax.training.monitor import Monitor
from protolens_jax.training.progress import Progress

FORMAT = 2
LOCK = ".lock"
_FREE_TO_CHANGE = (
    "distributed.", "data.path", "data.download_dir", "encoder.cache_dir", "train.checkpoint_every", "train.profile",
)  # fmt: skip
_DEFAULTS_OF_FORMAT_1 = (
    "windows.length", "windows.tight", "encoder.lexicon", "model.score", "model.extra_cutoff", "train.learning_rate",
    "train.transformer_epochs",
)  # fmt: skip
"""The settings that had other defaults, or were set by a preset, while format 1 was written."""
_ELSEWHERE = "Pass another --workdir, or delete this one."


def _read_record(record: Path) -> tuple[Config, str]:
    """The configuration and the fingerprint of a run."""
    try:
        stored = json.loads(record.read_bytes())
        version, fingerprint = stored.pop("format"), stored.pop("fingerprint")
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise ProtoLensError(f"{record} is damaged, or not from a ProtoLens run. {_ELSEWHERE}") from error
    if version > FORMAT:
        raise ProtoLensError(f"{record} has format {version}, which is too new. Upgrade protolens-jax.")
    return stored_config(stored), fingerprint


def former_defaults(workdir: Path) -> dict[str, Any]:
    """The values that the run in `workdir` has for settings whose defaults have changed since.

    Laid under a preset, they let the command that began a run resume it.
    """
    record = workdir / "config.json"
    if not record.is_file():
        return {}
    values = _read_record(record)[0].flat()
    return {name: values[name] for name in _DEFAULTS_OF_FORMAT_1 if json.loads(record.read_bytes())["format"] == 1}


def later_settings(workdir: Path) -> dict[str, Any]:
    """The settings that are newer than the run in `workdir`, at the values that it ran with.

    Laid over a preset, they let the command that began a run resume it, though the preset now sets them.
    """
    record = workdir / "config.json"
    if not record.is_file():
        return {}
    values, sections = _read_record(record)[0].flat(), json.loads(record.read_bytes())
    known = {f"{section}.{name}" for section in vars(Config()) for name in sections.get(section, ())}
    return {name: values[name] for name in SETTINGS if name not in known}


def held_out_rows(workdir: Path) -> Examples:
    """The run's test split, loaded again."""
    config, fingerprint = _read_record(workdir / "config.json")
    try:
        data = load_dataset(config.data, config.train.seed, cache_folder(config.encoder.cache_dir))
    except ProtoLensError as error:
        raise ProtoLensError(f"The run's data is out of reach, so pass --data=FILE. {error}") from error
    if not fingerprint.startswith(data.fingerprint()):
        raise ProtoLensError(f"The data of {workdir} has changed since the run. Pass --data=FILE.")
    return data.test


def check_workdir(workdir: Path, config: Config, fingerprint: str | None = None) -> None:
    """Refuse a folder that holds anything but this same run. `fingerprint` stands for its data and encoder."""
    record = workdir / "config.json"
    if not record.exists():
        if workdir.exists() and (not workdir.is_dir() or any(p.name[0] != "." for p in workdir.iterdir())):
            raise ProtoLensError(f"{workdir} exists and is not a ProtoLens run. Pass a new or empty --workdir.")
        return
    stored, stored_fingerprint = _read_record(record)
    then, now = stored.flat(), config.flat()
    changed = [name for name in now if now[name] != then[name] and not name.startswith(_FREE_TO_CHANGE)]
    if changed:
        details = "; ".join(f"{name} was {then[name]!r} and is now {now[name]!r}" for name in changed[:4])
        raise ProtoLensError(f"{workdir} holds a run with a different config: {details}. {_ELSEWHERE}")
    if fingerprint not in (None, stored_fingerprint):
        raise ProtoLensError(f"{workdir} holds a run on different data or encoder weights. {_ELSEWHERE}")


def claim_workdir(workdir: Path, config: Config, fingerprint: str) -> None:
    if not (workdir / "config.json").exists():
        sections = {name: vars(section) for name, section in vars(config).items()}
        write_text(
            workdir / "config.json", json.dumps({"format": FORMAT, "fingerprint": fingerprint, **sections}, indent=2)
        )


class WorkdirMonitor(Monitor):
    """Saves checkpoints, writes TensorBoard events from process 0, and turns SIGTERM into a request to stop."""

    def __init__(self, workdir: Path, *, profile: bool) -> None:
        super().__init__(verbose=jax.process_index() == 0)
        self._events = str(workdir / "tensorboard")
        self._checkpoints = Checkpoints(workdir / "checkpoints")
        self._writer: Any = None
        self._profile, self._tracing = profile and self.verbose, False
        self._terminated = False

    def restore(self) -> Progress | None:
        return self._checkpoints.restore()

    def save(self, progress: Progress) -> None:
        self._checkpoints.save(progress)

    def stop_requested(self) -> bool:
        return self._terminated

    def _on_sigterm(self, *_: object) -> None:
        self._terminated = True

    def begin(self, step: int, total: int) -> None:
        self._old_handler = signal.signal(signal.SIGTERM, self._on_sigterm)
        super().begin(step, total)
        if self.verbose:
            # Not SummaryWriter: its thread dies on a full disk, and the next write then waits for ever.
            Path(self._events).mkdir(exist_ok=True)
            self._writer = EventsWriter(f"{self._events}/events")
            self._emit(step + 1, session_log={"status": "START"})  # TensorBoard drops a killed attempt's later steps.

    def _emit(self, step: int, **content: Any) -> None:
        events: Any = event_pb2
        self._writer.write_event(events.Event(wall_time=time.time(), step=step, **content))

    def _write(self, group: str, step: int, values: Mapping[str, float]) -> None:
        if self._writer:
            for name, value in values.items():
                self._emit(step, summary=scalar(f"{group}/{name}", value))
            self._writer.flush()

    def steps_done(self, step: int, values: Mapping[str, float]) -> None:
        super().steps_done(step, values)
        self._write("train", step, values)
        # The trace covers the steps from the first report to the second, by when the first have compiled.
        self._stop_trace()
        if self._profile:
            jax.profiler.start_trace(self._events)
            self._profile, self._tracing = False, True

    def _stop_trace(self) -> None:
        if self._tracing:
            jax.profiler.stop_trace()
            self._tracing = False

    def epoch_done(self, step: int, record: Mapping[str, float]) -> None:
        super().epoch_done(step, record)
        self._write("epoch", step, record)

    def end(self) -> None:
        super().end()
        self._stop_trace()
        signal.signal(signal.SIGTERM, self._old_handler)
        if self._writer:
            self._writer.close()
