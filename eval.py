"""Score a finished run: python eval.py --workdir=runs/quickstart"""

import sys

from protolens_jax.cli.eval_script import eval_main

if __name__ == "__main__":
    sys.exit(eval_main())
