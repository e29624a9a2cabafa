"""The platform of zerodiff: specs, planning, search, tracking, reports and the command line."""

from zerodiff_sweep.api import SweepResult, sweep

__all__ = ["SweepResult", "sweep"]
