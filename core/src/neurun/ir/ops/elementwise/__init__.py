"""Ops that compute each output value from the input values at the same place."""

from neurun.ir.ops.elementwise.arithmetic import *
