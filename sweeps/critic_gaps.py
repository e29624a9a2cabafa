"""The study in critic_gaps.yaml. This is `zerodiff sweep critic_gaps`, and takes the same options."""

import sys

from zerodiff_sweep.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", "critic_gaps", *sys.argv[1:]]))
