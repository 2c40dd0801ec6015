"""Joining processes and dealing out GPUs, with a made-up `nvidia-smi` and Slurm. All of it is on loopback."""

import json
import os
import socket
import subprocess

import pytest
from synthetic import ROOT, finish

from protolens_jax import ProtoLensError
from protolens_jax.runs.gpus import Placement, gpus_of_process, idle_notices, own_placement

FOUR = [f"GPU-{letter}" for letter in "abcd"]
JOIN = """
import json, jax
from protolens_jax.runs.cluster import join
from protolens_jax.config.settings import DistributedConfig
join(DistributedConfig(enabled=True))
print(json.dumps([jax.config.values[f"jax_{name}"] for name in ("cuda_visible_devices", "enable_compilation_cache")]))
"""


def tool(folder, name, script):
    """A PATH on which `name` runs `script`."""
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


@pytest.mark.parametrize(
    ("listing", "chosen", "gpus"),
    [
        ("printf 'GPU-a\\nGPU-b\\n'", None, ["GPU-a", "GPU-b"]),
        ("printf 'GPU-a\\nGPU-b\\n'", "1", ["GPU-b"]),
        ("printf 'GPU-a\\nGPU-b\\n'", "GPU-b,MIG-c", ["GPU-b", "MIG-c"]),
        ("printf 'GPU-a\\nGPU-b\\n'", "", []),
        ("printf 'GPU-a\\nGPU-b\\n'", "-1", []),
        ("echo NVIDIA-SMI has failed; exit 9", "0", []),
    ],
)
def test_the_gpus_that_a_process_sees(listing, chosen, gpus, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", tool(tmp_path, "nvidia-smi", listing))
    assert own_placement({} if chosen is None else {"CUDA_VISIBLE_DEVICES": chosen}).gpus == gpus


def test_without_nvidia_smi_slurm_is_believed(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    each = {"SLURM_JOB_ID": "1", "SLURM_GPUS_PER_TASK": "1", "CUDA_VISIBLE_DEVICES": "0"}
    assert gpus_of_process([own_placement(each | {"SLURM_PROCID": rank}) for rank in "01"], 1) == [0]
    assert own_placement({"CUDA_VISIBLE_DEVICES": "0"}).gpus == []


@pytest.mark.parametrize(
    ("seats", "numbers"),
    [
        ([Placement("a", [gpu]) for gpu in FOUR], [[0]] * 4),  # --gpus-per-task=1
        ([Placement("a", FOUR), Placement("b", FOUR)], [[0, 1, 2, 3]] * 2),  # one task on each node
        ([Placement("a", FOUR)] * 4, [[0], [1], [2], [3]]),  # one for each GPU, by hand or with --gpus-per-node
        ([Placement("a", FOUR), Placement("b", FOUR)] * 2, [[0, 1], [0, 1], [2, 3], [2, 3]]),
    ],
)
def test_every_gpu_goes_to_one_process(seats, numbers):
    assert [gpus_of_process(seats, rank) for rank in range(len(seats))] == numbers
    assert idle_notices(seats, len(numbers[0]), {}) == []


def test_more_processes_than_gpus_are_refused():
    with pytest.raises(ProtoLensError, match="5 processes on a share 4 GPU"):
        gpus_of_process([Placement("a", FOUR)] * 5, 0)


@pytest.mark.parametrize(
    ("seats", "used", "environment", "notice"),
    [
        ([Placement("a", FOUR)] * 3, 1, {}, "1 of the 4 GPU(s) on a are idle"),
        ([Placement("a", FOUR[:1])], 1, {"SLURM_GPUS_ON_NODE": "4"}, "3 of the 4 GPU(s) on a are idle"),
        ([Placement("a", FOUR)], 0, {}, "install the cuda12 or cuda13 extra"),
        ([Placement("a", FOUR)], 4, {"SLURM_STEP_NUM_TASKS": "2"}, "distributed.enabled"),
    ],
)
def test_idle_devices_get_a_notice(seats, used, environment, notice):
    (given,) = idle_notices(seats, used, environment)
    assert notice in given


@pytest.mark.parametrize("shared", [True, False])
def test_slurm_tasks_share_out_gpus_and_use_only_a_common_compilation_cache(shared, python, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    for name in ("jax_plugins", "0", "1"):
        (tmp_path / name).mkdir()
    job = {
        "SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_NTASKS": "2", "JAX_PLATFORMS": "",
        "JAX_COORDINATOR_PORT": str(port), "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}",
        "PATH": tool(tmp_path, "nvidia-smi", f"echo {' '.join(FOUR)}"), "PYTHONPATH": str(tmp_path),
    }  # fmt: skip
    tasks = [
        python(
            "-c", JOIN, **job, SLURM_PROCID=rank, SLURM_LOCALID=rank, JAX_COMPILATION_CACHE_DIR=str(tmp_path / cache)
        )
        for rank, cache in zip("01", "00" if shared else "01", strict=True)
    ]
    answers = [next(line for line in finish(task).splitlines() if line.startswith('["')) for task in tasks]
    assert list(map(json.loads, answers)) == [["0,1", shared], ["2,3", shared]]
    assert not list(tmp_path.rglob(".shared-*"))


def test_the_batch_script_hands_its_arguments_to_train_py(tmp_path):
    environment = {"PATH": tool(tmp_path, "srun", 'printf "%s\\n" "$@"'), "SLURM_CPUS_PER_TASK": "8"}
    script = ["bash", ROOT / "slurm" / "train.sbatch", "--workdir=a b"]
    assert subprocess.check_output(script, env=environment, text=True).splitlines() == [
        *("--cpus-per-task=8", "python", "train.py", "--config.distributed.enabled=true", "--workdir=a b")
    ]
