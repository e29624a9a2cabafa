"""The study in ablation.yaml. This is `zerodiff sweep ablation`, and takes the same options."""

import sys

from zerodiff_sweep.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", "ablation", *sys.argv[1:]]))
