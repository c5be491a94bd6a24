"""Moved to meter.py."""

from turnkeep._tokens.meter import most_that_fits as most_that_fits
