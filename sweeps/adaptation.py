"""The study in adaptation.yaml. This is `zerodiff sweep adaptation`, and takes the same options."""

import sys

from zerodiff_sweep.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", "adaptation", *sys.argv[1:]]))
