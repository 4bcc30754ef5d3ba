"""Ops that compute each output value from the input values at the same place."""

from neurun.ir.ops.elementwise.activations import *
from neurun.ir.ops.elementwise.arithmetic import *
from neurun.ir.ops.elementwise.base import *
from neurun.ir.ops.elementwise.conversion import *
from neurun.ir.ops.elementwise.functions import *
from neurun.ir.ops.elementwise.logic import *
from neurun.ir.ops.elementwise.primitives import *
from neurun.ir.ops.elementwise.quantized import *
