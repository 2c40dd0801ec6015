"""Train ProtoLens: python train.py --config=configs/quickstart.py"""

import sys

from protolens_jax.cli.train_script import train_main

if __name__ == "__main__":
    sys.exit(train_main())
