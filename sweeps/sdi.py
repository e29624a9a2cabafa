"""The study in sdi.yaml. This is `zerodiff sweep sdi`, and takes the same options."""

import sys

from zerodiff_sweep.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", "sdi", *sys.argv[1:]]))
