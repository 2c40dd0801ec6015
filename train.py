"""Train ProtoLens: python train.py --config=configs/quickstart.py"""

import sys

from protolens_jax.cli.scripts import train_main

if __name__ == "__main__":
    sys.exit(train_main())
