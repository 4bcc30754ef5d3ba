"""Ops that belong to no larger family."""
