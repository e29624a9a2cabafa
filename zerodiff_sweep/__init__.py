"""The platform of zerodiff: specs, planning, search, tracking, reports and the command line."""
