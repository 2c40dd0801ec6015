"""Check and time an accelerator with an encoder of MPNet's size. It needs no data and no network.

python benchmarks/accelerator.py
python benchmarks/accelerator.py --small    # on a CPU, to see that the script works
"""

import argparse
import resource
import sys
from collections.abc import Mapping

import jax
import numpy as np
import tokenizers
from harness import print_row, timed

from protolens_jax.config import Config
from protolens_jax.data.splits import Examples, hold_out
from protolens_jax.encoders.pretrained import Pretrained
from protolens_jax.encoders.streaming import StreamingEncoder
from protolens_jax.encoders.transformer import Architecture, Transformer, pack
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.training.estimate import matmul_flops
from protolens_jax.training.fit import fit
from protolens_jax.training.monitor import Monitor

WORDS, WINDOW = 30_000, 16
MPNET = Architecture(WORDS, 768, 12, 12, 3072, 514, position_offset=2, relative_buckets=32, normalize=True)
SMALL = Architecture(WORDS, 128, 2, 4, 512, 514, position_offset=2, relative_buckets=32, normalize=True)


class Recorder(Monitor):
    def __init__(self) -> None:
        super().__init__(verbose=False)
        self.reports: list[Mapping[str, float]] = []

    def steps_done(self, step: int, values: Mapping[str, float]) -> None:
        self.reports.append(values)


def random_texts(count: int, sentences: int, seed: int) -> list[str]:
    numbers = np.random.default_rng(seed).integers(WORDS, size=(count, sentences, WINDOW))
    return ["\n".join(" ".join(f"w{n}" for n in sentence) for sentence in text) for text in numbers]


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("--small", action="store_true")
    small = flags.parse_args().small
    if jax.default_backend() == "cpu" and not small:
        sys.exit("JAX finds no accelerator. Install the cuda12, cuda13 or tpu extra, or pass --small.")
    architecture, devices = SMALL if small else MPNET, jax.local_device_count()
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{n}": n for n in range(WORDS)}, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    windows = random_texts(4096 if small else 65_536 * devices, 1, seed=0)
    probe = pack([[encoding.ids] for encoding in tokenizer.encode_batch(windows[:32])], (32, 1, WINDOW, WINDOW))
    with jax.default_device(jax.devices("cpu")[0]):
        params = jax.device_get(jax.jit(Transformer(architecture).init)(jax.random.key(0), probe))
        on_cpu = np.asarray(jax.jit(Transformer(architecture).apply)(params, probe))[:, 0]

    print(f"{devices} x {jax.devices()[0].device_kind}\n")
    print_row(["type", "difference from the CPU", "windows/s", "share of matrix-product speed"], header=True)
    for dtype, tolerance in (("float32", 1e-4), ("bfloat16", 1e-2)):
        encoder = Pretrained(architecture, params["params"], tokenizer.to_str(), dtype=dtype)
        difference = np.abs(encoder.encode(windows)[:32] - on_cpu).max()
        assert difference < tolerance, f"{dtype} differs from the CPU by {difference}"
        rate = len(windows) / timed(lambda encoder=encoder: encoder.encode(windows))[0]  # type: ignore[misc]
        share = rate * WINDOW * architecture.flops_per_token / (devices * matmul_flops(dtype, 1024 if small else 8192))
        print_row([dtype, f"{difference:.0e}", f"{rate:,.0f}", f"{share:.0%}"])

    batch = (8 if small else 64) * devices
    settings = {"windows.length": WINDOW, "train.batch_size": batch, "train.epochs": 1, "align.sample": 1000}
    config, recorder, texts = Config().updated(settings), Recorder(), random_texts(80 * batch, 16, seed=1)
    train, validation = hold_out(Examples(texts, np.arange(len(texts)) % 2), 0.05, 0)
    streaming = StreamingEncoder(VectorEncoder(encoder, config.windows))
    fit(config, train, validation, classes=np.arange(2), class_weights=np.ones(2), encoder=streaming, monitor=recorder)
    speed, wait = (
        np.median([report[name] for report in recorder.reports[1:]]) for name in ("texts_per_second", "input_wait")
    )
    print(f"\nTraining in bfloat16, encoding in the step: {speed:,.0f} texts/s, input wait {wait:.1%}")
    peak = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"Peak memory: {host / 1e9:.1f} GB on the host" + (f", {peak / 1e9:.1f} GB on a device" if peak else ""))
    print("Targets at MPNet's size: a share of 50% in bfloat16, and an input wait under 5%.")


if __name__ == "__main__":
    main()
