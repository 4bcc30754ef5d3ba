"""Ops that combine the values in a window or along axes."""

from neurun.ir.ops.reduction.axes import *
from neurun.ir.ops.reduction.normalization import *
from neurun.ir.ops.reduction.pooling import *
from neurun.ir.ops.reduction.ranking import *
from neurun.ir.ops.reduction.reducer import *
from neurun.ir.ops.reduction.segments import *
from neurun.ir.ops.reduction.windows import *
