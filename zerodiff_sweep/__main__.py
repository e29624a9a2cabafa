import sys

from zerodiff_sweep.cli import main

sys.exit(main())
