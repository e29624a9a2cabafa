"""Which run starts when, and what a worker does with it."""

from zerodiff_sweep.process import spare_the_collector

spare_the_collector()  # this is the first module of ours that a worker imports
