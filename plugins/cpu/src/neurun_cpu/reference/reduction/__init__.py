"""Ops that combine the values in a window or along axes."""
