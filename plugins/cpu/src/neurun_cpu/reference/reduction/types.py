"""The sets of types that NumPy's own arithmetic serves."""

from neurun_cpu.reference.registry import FLOATS, INTEGERS

NATIVE_FLOATS = FLOATS - {"bfloat16"}
NUMBERS = NATIVE_FLOATS | INTEGERS
