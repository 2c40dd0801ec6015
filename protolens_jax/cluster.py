"""Several processes as one: joining, dealing out a host's GPUs, and waiting for each other."""

import importlib.util
import json
import os
import uuid
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax._src import distributed
from jax.experimental import multihost_utils

from protolens_jax.config import DistributedConfig
from protolens_jax.gpus import Seat, dealt, own_seat
from protolens_jax.runtime.errors import ProtoLensError, first_line

_PATIENCE_MS = 7 * 24 * 3600 * 1000
"""A process that has died is noticed by its missing heartbeat, so a slow one can be given any time."""


def _client() -> Any:
    return distributed.global_state.client


def wait_for_all() -> None:
    """Unlike a collective on the devices, this gives a process that is still at work as long as it needs."""
    _client().wait_at_barrier("protolens", _PATIENCE_MS)


def _exchanged(topic: str, value: Any) -> list[Any]:
    """Every process's `value`, before any has started a device. A `topic` serves once."""
    state = distributed.global_state
    _client().key_value_set(f"protolens/{topic}/{state.process_id}", json.dumps(value))
    keys = (f"protolens/{topic}/{rank}" for rank in range(state.num_processes))
    return [json.loads(_client().blocking_key_value_get(key, _PATIENCE_MS)) for key in keys]


def _initialize(config: DistributedConfig) -> None:
    jax.config.update("jax_enable_preemption_service", False)  # It would take SIGTERM, which the loop handles.
    if not config.coordinator:
        jax.distributed.initialize(cluster_detection_method="slurm" if "SLURM_STEP_NODELIST" in os.environ else None)
        return
    on_loopback = config.coordinator.startswith(("127.", "localhost:"))
    jax.distributed.initialize(
        config.coordinator, config.processes, config.rank,
        cluster_detection_method="deactivate", coordinator_bind_address=config.coordinator if on_loopback else None,
    )  # fmt: skip


def _take_gpus(seats: list[Seat]) -> None:
    """JAX's own choice is the GPU numbered SLURM_LOCALID, visible or not, or without Slurm all of them."""
    rank = distributed.global_state.process_id
    wanted = importlib.util.find_spec("jax_plugins") and os.environ.get("JAX_PLATFORMS") != "cpu"
    if wanted and seats[rank].gpus and not os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        jax.config.update("jax_cuda_visible_devices", ",".join(map(str, dealt(seats, rank))))


def _drop_unshared_compilation_cache() -> None:
    """Only process 0 writes it. If that one alone finds an entry, the others wait a day for its autotuning."""
    folder, mark = jax.config.values["jax_compilation_cache_dir"] or "", f".shared-{uuid.uuid4().hex}"
    if marked := os.access(folder, os.W_OK):
        Path(folder, mark).touch()
    first_folder, first_mark = _exchanged("mark", (folder, mark))[0]
    shared = folder == first_folder if "://" in folder else os.path.exists(Path(folder, first_mark))
    if not all(_exchanged("shared", shared)):
        jax.config.update("jax_enable_compilation_cache", False)
    if marked:
        Path(folder, mark).unlink()


def join(config: DistributedConfig) -> list[Seat]:
    """Every process's seat. `jax.distributed` starts only if asked to, since it may probe cloud metadata servers."""
    if not config.enabled:
        return [own_seat(os.environ)]
    try:
        _initialize(config)
    except ValueError as error:
        raise ProtoLensError(
            f"Found no cluster to join ({first_line(error)}). Start the command with srun, or give "
            "distributed.coordinator, distributed.processes and distributed.rank."
        ) from error
    seats = [Seat(*seat) for seat in _exchanged("seat", own_seat(os.environ))]
    _take_gpus(seats)
    _drop_unshared_compilation_cache()
    if len(set(counts := _exchanged("devices", jax.local_device_count()))) > 1:
        raise ProtoLensError(f"All processes need the same number of devices, and by rank they have {counts}.")
    # Gloo gives the first collective 30 seconds, so that is made now, while all are here.
    multihost_utils.process_allgather(np.zeros(1))
    return seats
