"""The study in benchmark.yaml. This is `zerodiff sweep benchmark`, and takes the same options."""

import sys

from zerodiff_sweep.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", "benchmark", *sys.argv[1:]]))
