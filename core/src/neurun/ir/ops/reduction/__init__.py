"""Ops that combine the values in a window or along axes."""

from neurun.ir.ops.reduction.basic import *
