"""The study in extractors.yaml. This is `zerodiff sweep extractors`, and takes the same options."""

import sys

from zerodiff_sweep.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", "extractors", *sys.argv[1:]]))
