"""Ops that carry state from one time step to the next."""

from neurun.ir.ops.recurrent.base import *
from neurun.ir.ops.recurrent.basic_lstm import *
from neurun.ir.ops.recurrent.integer import *
from neurun.ir.ops.recurrent.lstm import *
from neurun.ir.ops.recurrent.rnn import *
from neurun.ir.ops.recurrent.svdf import *
