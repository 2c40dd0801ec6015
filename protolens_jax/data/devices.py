"""Rows are split over devices, and everything else is copied to each of them."""

import os
import pickle
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax._src import distributed, xla_bridge
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from protolens_jax.runtime.errors import ProtoLensError

COMPILER_OPTIONS: dict[str, Any] = {
    # The default order keeps three times the scratch memory alive, which the allocator then maps anew on
    # every call. A small training step takes a fifth of the time with this one.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_prefer_vector_width": 512,
    # Otherwise a GPU adds up a table's gradient in any order, and picks its products by timing them, so that a
    # resumed run would differ from an unbroken one. Triton's products need that timing, and cuBLAS's do not.
    "xla_gpu_deterministic_ops": True,
    "xla_gpu_enable_triton_gemm": False,
}
"""Options for the outermost `jit` of the heavy functions. Each concerns one compiler alone."""


_FORKS = {"parent had started": False, "stuck": False}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _FORKS.update({"parent had started": xla_bridge.backends_are_initialized()}),
        after_in_child=lambda: _FORKS.update(stuck=_FORKS["parent had started"]),
    )


PATIENCE_MS = 7 * 24 * 3600 * 1000
"""A slow process is given a week, since one that has died is noticed by its missing heartbeat."""


def cluster_client() -> Any:
    return distributed.global_state.client


def wait_for_all() -> None:
    """Wait for every process. Unlike a collective on the devices, this waits as long as a slow one needs."""
    cluster_client().wait_at_barrier("protolens", PATIENCE_MS)


def check_not_forked() -> None:
    """Call this before any work in JAX, whose threads do not survive a fork: the child would wait for ever."""
    if _FORKS["stuck"]:
        raise ProtoLensError(
            "This process was forked from one that had already used JAX or a model, and JAX cannot run after a fork. "
            "Load and use the model only in the workers (for gunicorn, leave out --preload), or start them with "
            'multiprocessing.get_context("spawn").'
        )


def on_cpu() -> bool:
    check_not_forked()
    return jax.default_backend() == "cpu"


class Devices:
    """This process's devices or, with `everywhere`, those of all processes."""

    def __init__(self, *, everywhere: bool = False) -> None:
        check_not_forked()
        mesh = Mesh(np.array(jax.devices() if everywhere else jax.local_devices()), ("data",))
        self.count = mesh.size
        self.processes = jax.process_count() if everywhere else 1
        self.rank = jax.process_index() if everywhere else 0
        self.by_row = NamedSharding(mesh, PartitionSpec("data"))
        self.copied = NamedSharding(mesh, PartitionSpec())

    def replicate(self, tree: Any) -> Any:
        """A copy on every device of arrays that every process holds."""
        if self.processes == 1:
            return jax.device_put(tree, self.copied)
        return jax.tree.map(lambda x: jax.make_array_from_process_local_data(self.copied, np.asarray(x)), tree)

    def split(self, tree: Any) -> Any:
        """Arrays that every process holds, split by row."""
        return jax.tree.map(lambda x: jax.make_array_from_callback(x.shape, self.by_row, x.__getitem__), tree)

    def load(self, indices: np.ndarray, rows: int, read: Callable[[np.ndarray, int], Any]) -> Any:
        """A batch of `rows` rows, of which this process reads only its own, through `read(indices, rows)`."""
        check_not_forked()
        share = rows // self.processes
        local = read(indices[self.rank * share :][:share], share)
        if self.processes == 1:
            return jax.device_put(local, self.by_row)
        return jax.tree.map(lambda x: jax.make_array_from_process_local_data(self.by_row, x), local)

    def fetch(self, tree: Any) -> Any:
        """Arrays that are split by row, whole and on the host."""
        return jax.device_get(tree) if self.processes == 1 else multihost_utils.process_allgather(tree, tiled=True)

    def wait_for_all(self) -> None:
        """Call this after work that may take one process much longer than another."""
        if self.processes > 1:
            wait_for_all()

    def gather(self, local: np.ndarray) -> np.ndarray:
        """Every process's `local`, stacked in order of rank. All processes wait here for each other."""
        return local[None] if self.processes == 1 else np.asarray(multihost_utils.process_allgather(local))

    def object_from_process_0(self, value: Any) -> Any:
        """Broadcast process 0's `value`, which may be anything that pickles."""
        if self.processes == 1:
            return value
        data = np.frombuffer(pickle.dumps(value), np.uint8)
        size = int(self.gather(np.array(len(data)))[0])
        return pickle.loads(self.gather(np.resize(data, size))[0].tobytes())

    def from_process_0(self, tree: Any) -> Any:
        """Broadcast process 0's arrays. Another host may have rounded otherwise, and would then drift away."""
        return jax.tree.map(lambda x: self.gather(np.asarray(x))[0], tree)
