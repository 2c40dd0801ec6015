"""What E5's prefix "query: " does for clauses, by cross-validation on the training rows.

python benchmarks/prompt.py --data DIR --rows 3000 banking77
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from experiments import splits
from harness import parser, print_row
from huggingface_hub import snapshot_download
from sklearn.model_selection import StratifiedKFold, cross_val_score

from protolens_jax import ProtoLensClassifier
from protolens_jax.cli.shell import keep_compiled_code
from protolens_jax.config import EncoderConfig


def cached_accuracy(model: ProtoLensClassifier, texts: list[str], labels: list[Any]) -> float:
    model._model = model._model.cached()
    return model.score(texts, labels)


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("names", nargs="+")
    flags.add_argument("--rows", type=int, default=3000)
    arguments = flags.parse_args()
    keep_compiled_code()
    plain = snapshot_download(EncoderConfig().name, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    with tempfile.TemporaryDirectory() as prompted:
        shutil.copytree(plain, prompted, dirs_exist_ok=True)
        settings = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}
        (Path(prompted) / "config_sentence_transformers.json").write_text(json.dumps(settings))
        print_row(["data", "no prefix", "query: "], header=True)
        for name in arguments.names:
            train, _ = splits(arguments.data / name, (arguments.rows, 0))
            models = (ProtoLensClassifier(encoder=folder) for folder in (plain, prompted))
            scores = (
                cross_val_score(model, *train, cv=StratifiedKFold(3), scoring=cached_accuracy) for model in models
            )
            print_row([name, *(f"{folds.mean():.3f}" for folds in scores)])


if __name__ == "__main__":
    main()
