"""Ops that multiply by weights, and the conversions of quantised tensors."""

from neurun.ir.ops.linear.layers import *
from neurun.ir.ops.linear.quantize import *
