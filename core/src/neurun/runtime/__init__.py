"""Runs compiled plans for callers."""
