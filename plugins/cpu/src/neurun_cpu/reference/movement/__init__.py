"""Ops that move values without computing new ones."""
