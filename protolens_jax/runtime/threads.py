"""Share the work on many texts among the cores."""

import contextlib
import functools
import math
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from ..text.chunks import chunks
from ..text.ragged import round_up

Result = TypeVar("Result")

_WORTH_A_THREAD = 50_000
"""With fewer characters than this, starting threads takes longer than they save."""
_MOST_THREADS = 4
"""More threads would only wait for Python's global lock."""
_ALL_CORES = [threading.Lock()]
"""Limits on BLAS hold for the whole process, and two that overlapped would restore each other's."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _ALL_CORES.__setitem__(0, threading.Lock()))

_libraries = functools.cache(ThreadpoolController)


def _quota_in(folder: Path) -> float:
    """The limit that one control group sets, in either version of Linux's. A missing or empty file sets none."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = " ".join((folder / name).read_text() for name in names).split()
            return int(quota) / int(period) if quota.isdecimal() else math.inf
    return math.inf


def _own_groups(membership: Path) -> Iterator[Path]:
    """The control groups that share out this process's CPU time, as paths below the place where they are mounted."""
    with contextlib.suppress(OSError):
        for line in membership.read_text(errors="surrogateescape").splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers:
                yield Path(group.lstrip("/"))
            elif "cpu" in controllers.split(","):
                yield Path("cpu", group.lstrip("/"))


def cpu_quota(cgroup: Path = Path("/sys/fs/cgroup"), *, membership: Path = Path("/proc/self/cgroup")) -> float:
    """The cores' worth of time that this process is allowed. The limit may stand on its group or on any parent."""
    groups = [Path("cpu"), *_own_groups(membership)]
    folders = {folder for group in groups for folder in (group, *group.parents)}
    return min(_quota_in(cgroup / folder) for folder in folders)


def allowed_cores() -> int:
    """Count the cores that the system lets this process and its children use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, cpu_quota()))


def core_count() -> int:
    """Count the cores for this process's threads. Dask and Spark give each worker its share in OMP_NUM_THREADS."""
    cores = allowed_cores()
    share = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(share) or cores) if share.isdecimal() else cores


def on_all_cores(work: Callable[[list[str]], Result], texts: list[str], max_size: int) -> list[Result]:
    """Apply `work` to chunks of `texts`, with a thread for each core."""
    total = sum(map(len, texts))
    if total <= _WORTH_A_THREAD:
        return [work(texts)]
    cores = min(core_count(), _MOST_THREADS)
    n_parts = round_up(total // max_size + 1, cores)
    size = total // n_parts + 1
    parts = chunks(texts, len(texts), size, len)
    if cores == 1:
        return list(map(work, parts))
    with _ALL_CORES[0], _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(cores) as pool:
        return list(pool.map(work, parts))
