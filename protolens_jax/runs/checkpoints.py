"""A run's `Progress` on disk."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from orbax.checkpoint import v1 as ocp

from protolens_jax.runtime.errors import ProtoLensError, first_line
from protolens_jax.training.candidates import Candidates
from protolens_jax.training.progress import Progress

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
        latest = self._checkpointer.latest
        if latest is None:
            return None
        try:
            stored: dict[str, Any] = self._checkpointer.load_checkpointables(latest.step)
            arrays = stored["arrays"]
            notes = stored["notes"]
        except Exception as error:
            raise ProtoLensError(
                f"The checkpoint {self._folder / str(latest.step)} is damaged ({first_line(error)}). "
                "Delete it to go on from the one before."
            ) from error
        if notes["format"] > FORMAT:
            raise ProtoLensError(
                f"{self._folder} has format {notes['format']}, which is too new. Upgrade protolens-jax."
            )
        opt_state = [np.asarray(arrays["opt_state"][str(number)]) for number in range(len(arrays["opt_state"]))]
        return Progress(
            candidates=Candidates(self._read_phrases(notes), arrays["labels"], notes.get("pinned", 0)),
            owners=arrays["owners"],
            chosen=arrays["chosen"],
            params=arrays["params"],
            best=arrays["best"],
            opt_state=opt_state,
            shortcuts=notes.get("shortcuts", []),
            **{name: notes[name] for name in _COUNTERS},
        )

    def _read_phrases(self, notes: Mapping[str, Any]) -> list[str]:
        return list(notes["phrases"])
