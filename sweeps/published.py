"""The study in published.yaml. This is `zerodiff sweep published`, and takes the same options."""

import sys

from zerodiff_sweep.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", "published", *sys.argv[1:]]))
