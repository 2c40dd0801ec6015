"""Two epochs on Hotel with one CPU device, four, and two processes: how far the probabilities differ.

python benchmarks/agreement.py --data DIR [--kind light]

A run whose learning rate differs in its last bit shows how far rounding alone moves them. The two processes have a
cache each, as on two hosts, and one of them is a minute late: first with its data, and in a second run with its start.
"""

import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from harness import measured, parser, print_row, read_split, train_command

from protolens_jax import ProtoLensClassifier
from protolens_jax.config import TrainConfig

_LATE = """
import sys, time
from protolens_jax.cli.scripts import train_main
from protolens_jax.runs import run
time.sleep(int(sys.argv[1]))
load = run.load_data
run.load_data = lambda *arguments: time.sleep(int(sys.argv[2])) or load(*arguments)
sys.exit(train_main(sys.argv[3:]))
"""


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--kind", default="transformer", choices=["transformer", "light"])
    arguments = flags.parse_args()
    hotel, texts = (arguments.data / "hotel").resolve(), read_split(arguments.data / "hotel", "train")[0][:150]
    settings = {
        "encoder.kind": arguments.kind,
        "data.path": hotel,
        "data.max_train": 0,
        "data.max_test": 50,
        "train.epochs": 2,
    }
    settings |= {"encoder.mode": "cached"} if arguments.kind == "transformer" else {}
    caches = tempfile.TemporaryDirectory()

    def train(devices: int, changes: dict[str, object], late: tuple[int, int] | None = None) -> np.ndarray:
        def process(rank: int) -> None:
            own = {"distributed.rank": rank} if late else {}
            command = train_command("hotel.py", Path(workdir), settings | changes | own)[1:]
            environment = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
            environment |= {"JAX_COMPILATION_CACHE_DIR": f"{caches.name}/{rank}"} if late else {}
            measured("-c", _LATE, *(late if late and rank else (0, 0)), *command, **environment)

        with tempfile.TemporaryDirectory() as workdir, ThreadPoolExecutor() as pool:
            list(pool.map(process, range(2 if late else 1)))
            return ProtoLensClassifier.load(Path(workdir) / "model").predict_proba(texts)

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    cluster = {"distributed.enabled": True, "distributed.coordinator": address, "distributed.processes": 2}
    next_rate = float(np.nextafter(np.float32(TrainConfig().learning_rate), np.float32(1)))
    runs = {
        "four devices": lambda: train(4, {}),
        "one device, with the learning rate's last bit changed": lambda: train(1, {"train.learning_rate": next_rate}),
        "two processes, of which one has its data 60 s later": lambda: train(1, cluster, (0, 60)),
        "the same two again, started 60 s apart": lambda: train(1, cluster, (60, 0)),
    }
    with caches:
        one = train(1, {})
        print_row(["against one device", "mean difference", "largest"], header=True)
        for name, run in runs.items():
            gap = np.abs(run() - one)
            print_row([name, f"{gap.mean():.1e}", f"{gap.max():.1e}"])


if __name__ == "__main__":
    main()
