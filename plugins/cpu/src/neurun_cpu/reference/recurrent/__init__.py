"""Ops that carry state from one time step to the next."""
