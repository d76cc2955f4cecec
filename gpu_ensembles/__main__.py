"""`python -m gpu_ensembles` is the `gpu-ensembles` command."""

import sys

from gpu_ensembles.cli import main

if __name__ == "__main__":
    sys.exit(main())
