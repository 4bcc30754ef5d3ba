"""Ops that move values without computing new ones."""

from neurun.ir.ops.movement.base import Movement as Movement
from neurun.ir.ops.movement.base import View as View
from neurun.ir.ops.movement.blocks import *
from neurun.ir.ops.movement.gathering import *
from neurun.ir.ops.movement.generating import *
from neurun.ir.ops.movement.joining import *
from neurun.ir.ops.movement.padding import *
from neurun.ir.ops.movement.rearranging import *
from neurun.ir.ops.movement.reshaping import *
from neurun.ir.ops.movement.scattering import *
from neurun.ir.ops.movement.searching import *
from neurun.ir.ops.movement.slicing import *
from neurun.ir.ops.movement.splitting import *
from neurun.ir.ops.movement.windows import *
