"""Ops that multiply by weights, and the conversions of quantised tensors."""
