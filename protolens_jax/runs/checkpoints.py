"""What a run keeps while it trains: checkpoints, and curves for TensorBoard."""

import logging
import signal
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from orbax.checkpoint import v1 as ocp
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto import event_pb2
from tensorboardX.summary import scalar

from protolens_jax.legacy.records import checkpoint_phrases
from protolens_jax.runtime.errors import ProtoLensError, first_line
from protolens_jax.training.alignment import Candidates
from protolens_jax.training.progress import Monitor, Progress, Stopwatch

# `Progress` on disk, through Orbax. Arrays are stored whole, so any number of devices can restore them.

FORMAT = 1
_COUNTERS = ("step", "epoch", "batch", "best_epoch", "sums", "history")


def _has_no_traceback(record: logging.LogRecord) -> bool:
    return not record.exc_info


class Checkpoints:
    """Keeps `Progress` on disk, through Orbax. Arrays are stored whole, so any number of devices can restore them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._checkpointer = ocp.training.Checkpointer(
            folder.resolve(),
            save_decision_policy=ocp.training.save_decision_policies.FixedIntervalPolicy(1),
            # Orbax drops old checkpoints before the new one is whole, so it takes two to always have one.
            preservation_policy=ocp.training.preservation_policies.LatestN(2),
            cleanup_tmp_directories=True,
        )

    def save(self, progress: Progress) -> None:
        arrays = {
            "params": progress.params,
            "best": progress.best,
            "opt_state": {str(number): leaf for number, leaf in enumerate(progress.opt_state or ())},
            "labels": progress.candidates.labels,
            "owners": progress.owners,
            "chosen": progress.chosen,
        }
        notes = {name: getattr(progress, name) for name in _COUNTERS}
        notes |= {"format": FORMAT, "phrases": progress.candidates.phrases, "masked": True}
        notes |= {"pinned": progress.candidates.pinned, "shortcuts": progress.shortcuts}
        # Orbax logs a failure's traceback before raising it, which would bury the message below.
        logging.getLogger("absl").addFilter(_has_no_traceback)
        try:
            self._checkpointer.save_checkpointables(progress.step, {"arrays": arrays, "notes": notes}, force=True)
        except Exception as error:  # A full disk surfaces as several types, from Orbax and from TensorStore.
            full = "No space left" in str(error) or "quota" in str(error)
            raise ProtoLensError(
                f"Could not write a checkpoint to {self._folder}: {'the disk is full' if full else first_line(error)}. "
                "Earlier checkpoints are whole, so put that right and run the same command again."
            ) from error
        finally:
            logging.getLogger("absl").removeFilter(_has_no_traceback)

    def restore(self) -> Progress | None:
        if (latest := self._checkpointer.latest) is None:
            return None
        try:
            stored: dict[str, Any] = self._checkpointer.load_checkpointables(latest.step)
            arrays, notes = stored["arrays"], stored["notes"]
        except Exception as error:
            raise ProtoLensError(
                f"The checkpoint {self._folder / str(latest.step)} is damaged ({first_line(error)}). "
                "Delete it to go on from the one before."
            ) from error
        if notes["format"] > FORMAT:
            raise ProtoLensError(
                f"{self._folder} has format {notes['format']}, which is too new. Upgrade protolens-jax."
            )
        return Progress(
            Candidates(checkpoint_phrases(notes), arrays["labels"], notes.get("pinned", 0)),
            arrays["owners"],
            arrays["chosen"],
            arrays["params"],
            arrays["best"],
            [np.asarray(arrays["opt_state"][str(number)]) for number in range(len(arrays["opt_state"]))],
            **{name: notes[name] for name in _COUNTERS},
            shortcuts=notes.get("shortcuts", []),
        )


# The monitor that keeps a run's checkpoints and curves.


class WorkdirMonitor(Monitor):
    """Saves checkpoints, writes TensorBoard events from process 0, and turns SIGTERM into a request to stop."""

    def __init__(self, workdir: Path, stopwatch: Stopwatch, *, profile: bool) -> None:
        super().__init__(verbose=jax.process_index() == 0)
        self.stopwatch = stopwatch
        self._events = str(workdir / "tensorboard")
        self._checkpoints = Checkpoints(workdir / "checkpoints")
        self._writer: Any = None
        self._profile, self._tracing = profile and self.verbose, False
        self._terminated, self.resumed_at = False, 0

    def restore(self) -> Progress | None:
        progress = self._checkpoints.restore()
        self.resumed_at = 0 if progress is None else progress.step
        return progress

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
