"""What training tells the world, and asks of it."""

import contextlib
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

from tqdm import tqdm

from protolens_jax.training.progress import Progress
from protolens_jax.training.setup import Setup


class Monitor:
    """Shows a progress bar on stderr if `verbose`, and keeps nothing. A work folder's monitor does more."""

    def __init__(self, *, verbose: bool) -> None:
        self.verbose = verbose
        self.stopwatch = Stopwatch()
        self._bar: Any = None

    def restore(self) -> Progress | None:
        """Where an earlier attempt stopped."""
        return None

    def save(self, progress: Progress) -> None:
        """Keep `progress` for `restore`."""

    def restore_encoder(self, setup: Setup) -> Setup | None:
        """Give the setup with the encoder that an earlier attempt tuned."""
        return None

    def save_encoder(self, tuned: Setup) -> None:
        """Keep a tuned encoder for `restore_encoder`."""

    def stop_requested(self) -> bool:
        return False

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Show a running clock for work that has no steps to count, if it takes more than a moment."""
        done = threading.Event()
        with tqdm(desc=name, bar_format="{desc}: {elapsed}", delay=2, disable=not self.verbose) as bar:

            def tick() -> None:
                while not done.wait(1.0):
                    bar.update()

            ticker = threading.Thread(target=tick, daemon=True)
            ticker.start()
            try:
                yield
            finally:
                done.set()
                ticker.join()

    def begin(self, step: int, total: int) -> None:
        self._bar = tqdm(desc="Training", initial=step, total=total, unit="step", disable=not self.verbose)

    def steps_done(self, step: int, values: Mapping[str, float]) -> None:
        self._bar.set_postfix(loss=f"{values['loss']:.3f}", refresh=False)
        self._bar.update(step - self._bar.n)

    def epoch_done(self, step: int, record: Mapping[str, float]) -> None:
        if self.verbose:
            self._bar.write(
                f"Epoch {record['epoch']}: loss {record['loss']:.3f}, training accuracy {record['accuracy']:.3f}, "
                f"validation accuracy {record['validation_accuracy']:.3f}",
                file=self._bar.fp,
            )

    def end(self) -> None:
        self._bar.close()


class Stopwatch:
    """The seconds that each stage took."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        """Count the time since the last lap towards `stage`."""
        now = time.perf_counter()
        self.seconds[stage] = self.seconds.get(stage, 0.0) + now - self._last
        self._last = now
