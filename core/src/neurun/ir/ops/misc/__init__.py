"""Ops that belong to no larger family."""

from neurun.ir.ops.misc.fourier import *
from neurun.ir.ops.misc.hashing import *
from neurun.ir.ops.misc.random import *
from neurun.ir.ops.misc.resize import *
from neurun.ir.ops.misc.suppression import *
from neurun.ir.ops.misc.text import *
