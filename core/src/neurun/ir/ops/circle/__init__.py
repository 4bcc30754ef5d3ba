"""Ops that only the .circle format has."""
