"""The platform of zerodiff: specs, planning, search, tracking, reports and the command line."""

import atexit
import gc

# The libraries make a million objects that never die. Walking over them took a quarter of each start, in the driver
# and in its workers, which is why this stands before any import. No tensor of ours waits for the collector.
gc.set_threshold(50_000)
atexit.register(gc.freeze)
