"""The study in limited_data.yaml. This is `zerodiff sweep limited_data`, and takes the same options."""

import sys

from zerodiff_sweep.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", "limited_data", *sys.argv[1:]]))
