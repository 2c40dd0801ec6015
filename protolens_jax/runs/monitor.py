"""The monitor that keeps a run's checkpoints, and its curves for TensorBoard."""

import signal
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto import event_pb2
from tensorboardX.summary import scalar

from protolens_jax.runs.checkpoints import Checkpoints
from protolens_jax.runs.tuned_encoder import restore_tuned_layers, save_tuned_layers
from protolens_jax.training.monitor import Monitor, Stopwatch
from protolens_jax.training.progress import Progress
from protolens_jax.training.setup import Setup


class WorkdirMonitor(Monitor):
    """Saves checkpoints, writes TensorBoard events from process 0, and turns SIGTERM into a request to stop."""

    def __init__(self, workdir: Path, checkpoints: Checkpoints, stopwatch: Stopwatch, *, profile: bool) -> None:
        super().__init__(verbose=jax.process_index() == 0)
        self.stopwatch = stopwatch
        self._workdir = workdir
        self._events = str(workdir / "tensorboard")
        self._checkpoints = checkpoints
        self._writer: Any = None
        self._profile = profile and self.verbose
        self._tracing = False
        self._terminated = False
        self.resumed_at = 0

    def restore(self) -> Progress | None:
        progress = self._checkpoints.restore()
        self.resumed_at = 0 if progress is None else progress.step
        return progress

    def save(self, progress: Progress) -> None:
        self._checkpoints.save(progress)

    def restore_encoder(self, setup: Setup) -> Setup | None:
        return restore_tuned_layers(setup, self._workdir)

    def save_encoder(self, tuned: Setup) -> None:
        if jax.process_index() == 0:
            save_tuned_layers(tuned, self._workdir)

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
            self._profile = False
            self._tracing = True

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
