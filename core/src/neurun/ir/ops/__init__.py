"""One class per op, grouped by family. A field has the name of its option in the format."""

from abc import ABCMeta

from neurun.ir.graph import Op
from neurun.ir.ops.circle import *
from neurun.ir.ops.control import *
from neurun.ir.ops.elementwise import *
from neurun.ir.ops.linear import *
from neurun.ir.ops.misc import *
from neurun.ir.ops.movement import *
from neurun.ir.ops.recurrent import *
from neurun.ir.ops.reduction import *
from neurun.ir.ops.resources import *
from neurun.ir.ops.special import *

BUILTINS: dict[str, type[Op]] = {
    op.builtin: op
    for op in list(globals().values())
    if isinstance(op, ABCMeta) and issubclass(op, Op) and vars(op).get("builtin")
}
"""By the format's name for them."""
