"""Train the opinion reader, the tagger and the topic reader again: python train_reader.py --data DIR"""

import sys

from protolens_jax.cli.pretraining import main

if __name__ == "__main__":
    sys.exit(main())
