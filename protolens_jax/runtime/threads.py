"""Share the work on many texts among the cores."""

import contextlib
import functools
import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from ..text.ragged import chunks, round_up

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


def cpu_quota(cgroup: Path = Path("/sys/fs/cgroup")) -> float:
    """The cores' worth of time that a container is allowed, under either version of Linux's control groups."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError):
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            return int(quota) / int(period) if quota.isdecimal() else math.inf
    return math.inf


def core_count() -> int:
    """Count the cores that this process may use. Dask and Spark give each worker its share in OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores = math.ceil(min(cores, cpu_quota()))
    share = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(share) or cores) if share.isdecimal() else cores


def on_all_cores(work: Callable[[list[str]], Result], texts: list[str], max_size: int) -> list[Result]:
    """Apply `work` to chunks of `texts`, with a thread for each core."""
    if (total := sum(map(len, texts))) <= _WORTH_A_THREAD:
        return [work(texts)]
    cores = min(core_count(), _MOST_THREADS)
    size = total // round_up(total // max_size + 1, cores) + 1
    with _ALL_CORES[0], _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(cores) as pool:
        return list(pool.map(work, chunks(texts, len(texts), size, len)))
