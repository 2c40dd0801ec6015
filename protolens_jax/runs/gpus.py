"""Which of a host's NVIDIA GPUs belong to which process, and which are left idle."""

import shutil
import socket
import subprocess
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from protolens_jax.runtime.errors import ProtoLensError


class Placement(NamedTuple):
    """Where a process runs: its host, and the GPUs that it sees there, by names that all processes agree on."""

    host: str
    gpus: list[str]


def own_placement(environment: Mapping[str, str]) -> Placement:
    """Find where this process runs. JAX cannot be asked for the GPUs, since it would claim them all."""
    host = socket.gethostname()
    chosen = environment.get("CUDA_VISIBLE_DEVICES")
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
    each = len(placements[rank].gpus) // len(sharers)
    if not each:
        raise ProtoLensError(
            f"{len(sharers)} processes on {placements[rank].host} share {len(placements[rank].gpus)} GPU(s). "
            "Start at most one for each GPU, or set JAX_PLATFORMS=cpu."
        )
    first = sharers.index(rank) * each
    return list(range(first, first + each))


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
    tasks = int(environment.get("SLURM_STEP_NUM_TASKS", 1))
    if tasks > len(placements):
        notices.append(f"Slurm started {tasks} tasks, and this one trains alone. Pass --config.distributed.enabled.")
    return notices
