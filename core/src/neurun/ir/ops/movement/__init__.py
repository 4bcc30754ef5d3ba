"""Ops that move values without computing new ones."""

from neurun.ir.ops.movement.basic import *
