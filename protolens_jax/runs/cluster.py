"""Several processes as one: joining them, and sharing a host's GPUs among them."""

import importlib.util
import json
import os
import shutil
import socket
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax._src import distributed
from jax.experimental import multihost_utils

from protolens_jax.config import DistributedConfig
from protolens_jax.data.devices import PATIENCE_MS, cluster_client
from protolens_jax.runtime.errors import ProtoLensError, first_line

# Which of a host's NVIDIA GPUs belong to which process, and which are left idle.


class Placement(NamedTuple):
    """Where a process runs: its host, and the GPUs that it sees there, by names that all processes agree on."""

    host: str
    gpus: list[str]


def own_placement(environment: Mapping[str, str]) -> Placement:
    """Find where this process runs. JAX cannot be asked for the GPUs, since it would claim them all."""
    host, chosen = socket.gethostname(), environment.get("CUDA_VISIBLE_DEVICES")
    entries = [entry.strip() for entry in (chosen or "").split(",")]
    if tool := shutil.which("nvidia-smi"):
        listing = subprocess.run([tool, "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True)
        present = {str(number): name for number, name in enumerate(listing.stdout.split()) if not listing.returncode}
    else:  # As in some containers. Slurm names only GPUs that it has granted, but may call each task's own 0.
        owner = environment.get("SLURM_PROCID", "") if "SLURM_GPUS_PER_TASK" in environment else ""
        present = {
            entry: f"GPU-{owner}-{entry}" for entry in entries if entry.isdigit() and "SLURM_JOB_ID" in environment
        }
    names = present.values() if chosen is None else (present.get(entry, entry) for entry in entries)
    return Placement(host, [name for name in names if name.startswith(("GPU-", "MIG-"))])


def gpus_of_process(placements: Sequence[Placement], rank: int) -> list[int]:
    """Choose a process's GPUs, by their numbers among those that it sees.

    Processes that see the same ones share them.
    """
    sharers = [other for other, placement in enumerate(placements) if placement == placements[rank]]
    if not (each := len(placements[rank].gpus) // len(sharers)):
        raise ProtoLensError(
            f"{len(sharers)} processes on {placements[rank].host} share {len(placements[rank].gpus)} GPU(s). "
            "Start at most one for each GPU, or set JAX_PLATFORMS=cpu."
        )
    return list(range(sharers.index(rank) * each, (sharers.index(rank) + 1) * each))


def idle_notices(placements: Sequence[Placement], used: int, environment: Mapping[str, str]) -> list[str]:
    """Give notices of the GPUs and tasks that a run leaves idle, when each process has `used` GPUs."""
    notices = []
    for host in dict.fromkeys(placement.host for placement in placements):
        here = [placement for placement in placements if placement.host == host]
        granted = int(environment.get("SLURM_GPUS_ON_NODE", 0)) if host == placements[0].host else 0
        there_are = max(len({name for placement in here for name in placement.gpus}), granted)
        if there_are > used * len(here) and environment.get("JAX_PLATFORMS") != "cpu":
            advice = (
                "Give each host a number of processes that divides its GPUs, and let them see all of them."
                if used
                else "JAX runs on the CPU: install the cuda12 or cuda13 extra."
            )
            notices.append(f"{there_are - used * len(here)} of the {there_are} GPU(s) on {host} are idle. {advice}")
    if (tasks := int(environment.get("SLURM_STEP_NUM_TASKS", 1))) > len(placements):
        notices.append(f"Slurm started {tasks} tasks, and this one trains alone. Pass --config.distributed.enabled.")
    return notices


# Several processes as one: joining, dealing out a host's GPUs, and waiting for each other.


def _exchanged(topic: str, value: Any) -> list[Any]:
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
    folder, mark = jax.config.values["jax_compilation_cache_dir"] or "", f".shared-{uuid.uuid4().hex}"
    if marked := os.access(folder, os.W_OK):
        Path(folder, mark).touch()
    first_folder, first_mark = _exchanged("mark", (folder, mark))[0]
    shared = folder == first_folder if "://" in folder else os.path.exists(Path(folder, first_mark))
    if not all(_exchanged("shared", shared)):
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
    placements = [Placement(*placement) for placement in _exchanged("seat", own_placement(os.environ))]
    _take_gpus(placements)
    _drop_unshared_compilation_cache()
    if len(set(counts := _exchanged("devices", jax.local_device_count()))) > 1:
        raise ProtoLensError(f"All processes need the same number of devices, and by rank they have {counts}.")
    # Gloo gives the first collective 30 seconds, so that is made now, while all are here.
    multihost_utils.process_allgather(np.zeros(1))
    return placements
