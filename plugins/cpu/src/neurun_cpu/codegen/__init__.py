"""The vocabulary that kernels are written in, and its way to machine code.

Using a Value, Index or Pointer appends LLVM IR to the Function that it belongs to. The IR is
written as text, already in the form that we want, so LLVM only has to select instructions.
"""
