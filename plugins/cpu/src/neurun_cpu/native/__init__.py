"""Runs lowered kernels: one call from Python for a region, and threads to share its steps."""
