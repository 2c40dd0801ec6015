"""Which of a host's NVIDIA GPUs belong to which process, and which are left idle."""

import shutil
import socket
import subprocess
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from protolens_jax.runtime.errors import ProtoLensError


class Seat(NamedTuple):
    """Where a process runs: its host, and the GPUs that it sees there, by names that all processes agree on."""

    host: str
    gpus: list[str]


def own_seat(environment: Mapping[str, str]) -> Seat:
    """JAX cannot be asked for the GPUs, since it would claim them all."""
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
    return Seat(host, [name for name in names if name.startswith(("GPU-", "MIG-"))])


def dealt(seats: Sequence[Seat], rank: int) -> list[int]:
    """The numbers, among those that it sees, of a process's GPUs. Processes that see the same ones share them out."""
    sharers = [other for other, seat in enumerate(seats) if seat == seats[rank]]
    if not (each := len(seats[rank].gpus) // len(sharers)):
        raise ProtoLensError(
            f"{len(sharers)} processes on {seats[rank].host} share {len(seats[rank].gpus)} GPU(s). Start at most one "
            "for each GPU, or set JAX_PLATFORMS=cpu."
        )
    return list(range(sharers.index(rank) * each, (sharers.index(rank) + 1) * each))


def idle_notices(seats: Sequence[Seat], used: int, environment: Mapping[str, str]) -> list[str]:
    """Of the GPUs and tasks that a run leaves idle, in which each process has `used` GPUs. This is process 0's view."""
    notices = []
    for host in dict.fromkeys(seat.host for seat in seats):
        here = [seat for seat in seats if seat.host == host]
        granted = int(environment.get("SLURM_GPUS_ON_NODE", 0)) if host == seats[0].host else 0
        there_are = max(len({name for seat in here for name in seat.gpus}), granted)
        if there_are > used * len(here) and environment.get("JAX_PLATFORMS") != "cpu":
            advice = (
                "Give each host a number of processes that divides its GPUs, and let them see all of them."
                if used
                else "JAX runs on the CPU: install the cuda12 or cuda13 extra."
            )
            notices.append(f"{there_are - used * len(here)} of the {there_are} GPU(s) on {host} are idle. {advice}")
    if (tasks := int(environment.get("SLURM_STEP_NUM_TASKS", 1))) > len(seats):
        notices.append(f"Slurm started {tasks} tasks, and this one trains alone. Pass --config.distributed.enabled.")
    return notices
