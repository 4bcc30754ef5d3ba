"""The sets of types that this family shares. NumPy has no arithmetic of its own on bfloat16."""

from neurun_cpu.reference.registry import FLOATS, INTEGERS, QUANTIZED

NATIVE_FLOATS = FLOATS - {"bfloat16"}
NUMBERS = NATIVE_FLOATS | INTEGERS
ORDERED = NUMBERS | QUANTIZED | {"qint32"}  # the stored values are in the order of the real ones
