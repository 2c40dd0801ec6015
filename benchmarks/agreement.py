"""Two epochs on Hotel with one CPU device, four, and two processes: how far the probabilities differ.

python benchmarks/agreement.py --data DIR
"""

import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from harness import measured, parser, print_row, read_split, train_command

from protolens_jax import ProtoLensClassifier


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--kind", default="transformer", choices=["transformer", "light"])
    arguments = flags.parse_args()
    hotel, texts = (arguments.data / "hotel").resolve(), read_split(arguments.data / "hotel", "train")[0][:150]
    mode = "cached" if arguments.kind == "transformer" else "auto"
    settings = {
        "encoder.kind": arguments.kind,
        "encoder.mode": mode,
        "data.path": hotel,
        "data.max_test": 50,
        "train.epochs": 2,
    }
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    cluster = {"distributed.enabled": True, "distributed.coordinator": address, "distributed.processes": 2}

    def train(devices: int, ranks: list[dict[str, object]]) -> np.ndarray:
        with tempfile.TemporaryDirectory() as workdir, ThreadPoolExecutor() as pool:
            commands = (train_command("hotel.py", Path(workdir), settings | extra) for extra in ranks)
            list(
                pool.map(
                    lambda command: measured(*command, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES=str(devices)), commands
                )
            )
            return ProtoLensClassifier.load(Path(workdir) / "model").predict_proba(texts)

    one = train(1, [{}])
    print_row(["against one device", "mean difference", "largest"], header=True)
    layouts: dict[str, tuple[int, list[dict[str, object]]]] = {
        "four devices": (4, [{}]),
        "two processes": (1, [cluster | {"distributed.rank": rank} for rank in (0, 1)]),
    }
    for name, (devices, ranks) in layouts.items():
        gap = np.abs(train(devices, ranks) - one)
        print_row([name, f"{gap.mean():.1e}", f"{gap.max():.1e}"])


if __name__ == "__main__":
    main()
