"""Share the work on many texts among the cores."""

import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import joblib
from threadpoolctl import ThreadpoolController

from protolens_jax.data.batches import Result, chunks, round_up

_WORTH_A_THREAD = 50_000
"""Characters."""
_MOST_THREADS = 4
"""More would only wait for each other's Python."""
_ALL_CORES = threading.Lock()
"""Limits on BLAS hold for the whole process, and two that overlapped would restore each other's."""


@functools.cache
def _machine() -> tuple[int, ThreadpoolController]:
    return min(joblib.cpu_count(), _MOST_THREADS), ThreadpoolController()


def on_all_cores(
    work: Callable[[Sequence[str]], Result], texts: Sequence[str], max_items: int, max_size: int
) -> list[Result]:
    """`work` on chunks of `texts`, a thread for each core. Where there is little text, the chunks are smaller."""
    if (total := sum(map(len, texts))) <= _WORTH_A_THREAD:
        return list(map(work, chunks(texts, max_items, max_size, len)))
    cores, libraries = _machine()
    size = total // round_up(total // max_size + 1, cores) + 1
    with _ALL_CORES, libraries.limit(limits=1, user_api="blas"), ThreadPoolExecutor(cores) as pool:
        return list(pool.map(work, chunks(texts, max_items, size, len)))
