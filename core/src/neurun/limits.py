"""Bounds on what a model may ask for. Each is far above any real model's needs."""

import os

from neurun.errors import UnsupportedError

MAX_OPS = 250_000  # a subgraph's count once for each op that runs it
OPERANDS_PER_OP = 16  # so many more inputs and outputs count as one more op
MAX_NESTING = 32
MAX_RANK = 16  # in a file; ops may derive twice as many axes, which is all that NumPy can walk
MAX_LIST = 4096  # of axes or sizes, in a tensor that decides a shape
MAX_TENSOR_BYTES = 16 << 30
MAX_ARENA_BYTES = 64 << 30

# Parts of a file may be shared, packed or sparse, so reading can make far more than the file holds.
MAX_GROWTH, FREE_BYTES = 64, 256 << 20


def check_op_count(count: int) -> None:
    if count > MAX_OPS:
        raise UnsupportedError(f"with its subgraphs, it is over the limit of {MAX_OPS:,} ops")


def check_memory(nbytes: int) -> None:
    """For tensors that live at one time. The system would grant them, and then end the process."""
    limit, whose = MAX_ARENA_BYTES, "the limit of"
    if hasattr(os, "sysconf"):  # Windows grants no more than it has
        installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        limit, whose = min((limit, whose), (installed, "this machine's"))
    if nbytes > limit:
        raise UnsupportedError(
            f"its tensors need {nbytes >> 30} GiB at once, over {whose} {limit >> 30} GiB"
        )
