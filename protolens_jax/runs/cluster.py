"""Several processes as one: joining them, and sharing a host's GPUs among them."""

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

from protolens_jax.config.settings import DistributedConfig
from protolens_jax.data.devices import PATIENCE_MS, cluster_client
from protolens_jax.runs.gpus import Placement, gpus_of_process, own_placement
from protolens_jax.runtime.errors import ProtoLensError, first_line


def _exchange(topic: str, value: Any) -> list[Any]:
    """Exchange a value with every process, before any has started a device. Each `topic` can be used once."""
    state = distributed.global_state
    cluster_client().key_value_set(f"protolens/{topic}/{state.process_id}", json.dumps(value))
    keys = (f"protolens/{topic}/{rank}" for rank in range(state.num_processes))
    return [json.loads(cluster_client().blocking_key_value_get(key, PATIENCE_MS)) for key in keys]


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


def _take_gpus(placements: list[Placement]) -> None:
    """Choose this process's GPUs. JAX would take the one numbered SLURM_LOCALID, or without Slurm all of them."""
    rank = distributed.global_state.process_id
    wanted = importlib.util.find_spec("jax_plugins") and os.environ.get("JAX_PLATFORMS") != "cpu"
    if wanted and placements[rank].gpus and not os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        jax.config.update("jax_cuda_visible_devices", ",".join(map(str, gpus_of_process(placements, rank))))


def _drop_unshared_compilation_cache() -> None:
    """Turn the compilation cache off unless all processes see the same folder.

    Only process 0 writes it. If that one alone finds an entry, the others wait a day for its autotuning.
    """
    folder = jax.config.values["jax_compilation_cache_dir"] or ""
    mark = f".shared-{uuid.uuid4().hex}"
    marked = os.access(folder, os.W_OK)
    if marked:
        Path(folder, mark).touch()
    first_folder, first_mark = _exchange("mark", (folder, mark))[0]
    shared = folder == first_folder if "://" in folder else os.path.exists(Path(folder, first_mark))
    if not all(_exchange("shared", shared)):
        jax.config.update("jax_enable_compilation_cache", False)
    if marked:
        Path(folder, mark).unlink()


def join(config: DistributedConfig) -> list[Placement]:
    """Join the other processes, and say where each runs.

    `jax.distributed` starts only if asked to, since it may probe cloud metadata servers.
    """
    if not config.enabled:
        return [own_placement(os.environ)]
    try:
        _initialize(config)
    except ValueError as error:
        raise ProtoLensError(
            f"Found no cluster to join ({first_line(error)}). Start the command with srun, or give "
            "distributed.coordinator, distributed.processes and distributed.rank."
        ) from error
    placements = [Placement(*placement) for placement in _exchange("seat", own_placement(os.environ))]
    _take_gpus(placements)
    _drop_unshared_compilation_cache()
    counts = _exchange("devices", jax.local_device_count())
    if len(set(counts)) > 1:
        raise ProtoLensError(f"All processes need the same number of devices, and by rank they have {counts}.")
    # Gloo gives the first collective 30 seconds, so that is made now, while all are here.
    multihost_utils.process_allgather(np.zeros(1))
    return placements
