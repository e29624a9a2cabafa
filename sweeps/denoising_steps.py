"""The study in denoising_steps.yaml. This is `zerodiff sweep denoising_steps`, and takes the same options."""

import sys

from zerodiff_sweep.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", "denoising_steps", *sys.argv[1:]]))
