"""NEURUN_BACKENDS=auto: measures placements, and remembers the one that finishes first."""
