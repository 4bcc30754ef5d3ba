"""Runs lowered kernels: one call from Python for a region, and worker threads to share its steps."""
