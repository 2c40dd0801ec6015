"""Compile the steps, scoring, encoding and alignment for four A100s, and read the result. It needs no GPU.

    pip install jax-cuda12-plugin jax-cuda12-pjrt nvidia-cuda-nvcc-cu12    # the first two at JAX's version
    python benchmarks/compile_a100.py [--dtype float32] [--keep DIR]

It fails if the transformer multiplies in float32, or if a frozen one has a scatter, as `--dtype float32` shows.
Nothing runs, so it says nothing of speed. It uses a private JAX function, and was written against JAX 0.10.2.
"""

import argparse
import collections
import re
import sys
from pathlib import Path
from typing import Any

import jax
from harness import print_row
from jax._src import xla_bridge
from programs import programs

from protolens_jax.runtime.transformer import Architecture

E5_SMALL = Architecture(30_522, 384, 12, 12, 1536, 512, normalize=True)
A100 = {
    "threads_per_block_limit": 1024, "threads_per_warp": 32, "threads_per_core_limit": 2048,
    "shared_memory_per_block": 48 * 1024, "shared_memory_per_block_optin": 163 * 1024,
    "shared_memory_per_core": 164 * 1024, "registers_per_core_limit": 2**16, "registers_per_block_limit": 2**16,
    "block_dim_limit_x": 2**31 - 1, "block_dim_limit_y": 2**16 - 1, "block_dim_limit_z": 2**16 - 1,
    "core_count": 108, "fpus_per_core": 64, "clock_rate_ghz": 1.41, "l2_cache_size": 40 * 2**20,
    "memory_bandwidth": 2_039_040_000_000, "device_memory_size": 85_100_068_864,
    "cuda_compute_capability": "{ major: 8 }",
}  # fmt: skip
_INSTRUCTION = re.compile(r"^\s*(?:ROOT )?(%[\w.-]+) = \(?(\w+)\[.*? ([\w-]+)\((.*)$", re.MULTILINE)
_OF_THE_ENCODER = re.compile(r'op_name="[^"]*(token_states|Transformer|InStep|SpanReader|/encoder)')


def four_a100s() -> list[Any]:
    fields = " ".join(f"{name}: {value}" for name, value in A100.items())
    target = (
        f'gpu_device_info {{ {fields} }} platform_name: "CUDA" device_description_str: "NVIDIA A100-SXM4-80GB" '
        "dnn_version_info { major: 9 minor: 10 } runtime_version { major: 12 minor: 9 }"
    )
    jax.config.update("jax_platforms", "cpu")  # Otherwise the plugin looks for a driver, and gives up.
    jax.devices()  # This finds the plugin.
    if "cuda" not in xla_bridge._topology_factories:
        sys.exit("JAX's CUDA plugin is missing. The top of this script says how to install it.")
    factory: Any = xla_bridge._topology_factories["cuda"]
    return list(factory("a100", target_config=target, topology="1x1x4")._make_compile_only_devices())


def count_operations(hlo: str) -> collections.Counter[str]:
    """The products of compiled HLO, by whose they are and by their factors' type, and its scatters."""
    instructions = _INSTRUCTION.findall(hlo)
    types = {name: dtype for name, dtype, _, _ in instructions}
    counts = collections.Counter[str]()
    for _, _, operation, rest in instructions:
        whose = "encoder" if _OF_THE_ENCODER.search(rest) else "other"
        if operation == "dot" or (operation == "custom-call" and "cublas" in rest):
            factors = {types[name] for name in re.findall(r"%[\w.-]+", rest)[:2]}
            counts[f"{whose} {'bf16' if factors == {'bf16'} else 'f32'}"] += 1
        elif operation == "scatter":
            counts[f"{whose} scatters"] += 1
        elif operation == "while" and re.search(r'op_name="[^"]*scatter', rest):
            counts["serial scatters"] += 1
    return counts


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("--dtype", default="bfloat16", choices=["bfloat16", "float32"])
    flags.add_argument("--keep", type=Path, metavar="DIR", help="write each program's HLO here")
    flags.add_argument("names", nargs="*", help="compile only the programs whose names hold one of these")
    arguments = flags.parse_args()
    faults = []
    columns = [
        "encoder bf16",
        "encoder f32",
        "other bf16",
        "other f32",
        "encoder scatters",
        "serial scatters",
    ]
    print_row(["products and scatters", *columns, "MB on a device"], header=True)
    for name, program in programs(four_a100s(), E5_SMALL, arguments.dtype).items():
        if arguments.names and not any(part in name for part in arguments.names):
            continue
        compiled = program().lower().compile()
        hlo = compiled.as_text()
        counts = count_operations(hlo)
        memory = compiled.memory_analysis()
        megabytes = (memory.argument_size_in_bytes + memory.temp_size_in_bytes) / 1e6
        print_row([name, *(counts[column] for column in columns), f"{megabytes:,.0f}"])
        if arguments.keep:
            arguments.keep.mkdir(parents=True, exist_ok=True)
            (arguments.keep / f"{name}.txt").write_text(hlo)
        runs_frozen = name.endswith(("frozen", "streaming"))
        has_transformer = runs_frozen or name.endswith(("fine-tuning", "literal"))
        found = {
            "the transformer multiplies in float32": has_transformer and counts["encoder f32"],
            "no product of the transformer is in bfloat16": has_transformer and not counts["encoder bf16"],
            "the head multiplies in bfloat16": counts["other bf16"],
            "the frozen transformer has a scatter": runs_frozen and counts["encoder scatters"],
            "a scatter became a loop over its indices": counts["serial scatters"],
        }
        faults += [f"{name}: {fault}" for fault, present in found.items() if present]
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
