"""Ops that multiply by weights, and the conversions of quantised tensors."""

from neurun.ir.ops.linear.convolution import *
from neurun.ir.ops.linear.embedding import *
from neurun.ir.ops.linear.matmul import *
from neurun.ir.ops.linear.quantize import *
from neurun.ir.ops.linear.transposed import *
from neurun.ir.ops.linear.weights import bias_of as bias_of
