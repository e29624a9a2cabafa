"""The study in sensitivity.yaml. This is `zerodiff sweep sensitivity`, and takes the same options."""

import sys

from zerodiff_sweep.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", "sensitivity", *sys.argv[1:]]))
