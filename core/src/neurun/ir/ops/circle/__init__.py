"""Ops that only the .circle format has."""

from neurun.ir.ops.circle.bcq import *
from neurun.ir.ops.circle.gru import *
from neurun.ir.ops.circle.layers import *
